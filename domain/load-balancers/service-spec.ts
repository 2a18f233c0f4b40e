import type { HealthCheck, LoadBalancer, Service } from '../../hetzner/cloud/load-balancers.ts';
import { namesOf } from '../../operator/messages.ts';
import type { Reason } from '../../operator/outcomes.ts';
import { canonical } from '../addresses/ip.ts';
import type { AnnotationName, Annotations } from './annotations.ts';
import { CHECK_TIMES, checkTimes } from './changes.ts';
import { ANNOTATION_PREFIX, type Ingress, type KubeService } from './kubernetes-service.ts';

// From a Service and its annotations to the listeners of its load balancer, which Hetzner calls services.
// As under Hetzner's cloud controller, a setting that no annotation names stays as it is.

/** Something that the Service asks for and does not get. The rest goes on. */
export interface Warning {
  reason: Reason;
  message: string;
}

export interface ListenerInput {
  service: KubeService;
  annotations: Annotations;
  /** The settings that an annotation named before, and none names now. They go back to their defaults. */
  dropped: AnnotationName[];
}

const [HTTP_PORT, HTTPS_PORT] = [80, 443];
/** Hetzner's default. */
const DEFAULT_STATUS_CODES = ['2??', '3??'];

const OF_HTTP: AnnotationName[] = [
  'http-cookie-name',
  'http-cookie-lifetime',
  'http-timeout-idle',
  'http-sticky-sessions',
];
const OF_MANAGED: AnnotationName[] = ['http-managed-certificate-name', 'http-managed-certificate-domains'];
const OF_HTTPS: AnnotationName[] = ['http-redirect-http', 'http-certificates', 'certificate-type', ...OF_MANAGED];
const OF_HTTP_CHECK: AnnotationName[] = [
  'health-check-http-domain',
  'health-check-http-path',
  'health-check-http-validate-certificate',
  'http-status-codes',
];
const OF_CHECK_TIMES: AnnotationName[] = ['health-check-interval', 'health-check-timeout', 'health-check-retries'];

/** A path or a status code alone leaves the check TCP. */
function checkProtocolOf(annotations: Annotations): string {
  const hasCheck = ['health-check-port' as const, ...OF_CHECK_TIMES].some((name) => name in annotations);
  return annotations['health-check-protocol'] ?? ((hasCheck && annotations.protocol) || 'tcp');
}

/** Checks speak the proxy protocol too, which kube-proxy does not. A node with no pod fails the TCP check as well. */
function mayCheckKubeProxy({ spec }: KubeService, annotations: Annotations): boolean {
  const isOwnCheck =
    'health-check-protocol' in annotations ||
    'health-check-port' in annotations ||
    (checkProtocolOf(annotations) !== 'tcp' && OF_HTTP_CHECK.some((name) => name in annotations));
  return Boolean(spec.healthCheckNodePort) && !isOwnCheck && !annotations['uses-proxyprotocol'];
}

/** The settings that would outlast their annotations, and that the Service decides now, by name or by implication. */
export function namedSettings(service: KubeService, annotations: Annotations): AnnotationName[] {
  const lasting = [...OF_HTTP, ...OF_HTTP_CHECK, ...OF_CHECK_TIMES];
  lasting.push('http-redirect-http', 'uses-proxyprotocol', 'use-private-ip');
  const named = new Set(lasting.filter((name) => name in annotations));
  if (annotations['health-check-protocol'] === 'https') named.add('health-check-http-validate-certificate');
  if (annotations['disable-public-network']) named.add('use-private-ip');
  if (!mayCheckKubeProxy(service, annotations)) named.add('health-check-port');
  return [...named];
}

/** The annotation's value, or else the one at Hetzner. Undefined stands for the default. */
function setting<Name extends AnnotationName>(
  { annotations, dropped }: ListenerInput,
  name: Name,
  present: Annotations[Name],
): Annotations[Name] {
  return annotations[name] ?? (dropped.includes(name) ? undefined : present);
}

function timesFor({ annotations, dropped }: ListenerInput, present = CHECK_TIMES): typeof CHECK_TIMES {
  const given = { interval: annotations['health-check-interval'], timeout: annotations['health-check-timeout'] };
  const reset = {
    interval: dropped.includes('health-check-interval') ? CHECK_TIMES.interval : undefined,
    timeout: dropped.includes('health-check-timeout') ? CHECK_TIMES.timeout : undefined,
  };
  const retries = dropped.includes('health-check-retries') ? CHECK_TIMES.retries : present.retries;
  return { ...checkTimes(given, checkTimes(reset, present)), retries: annotations['health-check-retries'] ?? retries };
}

function healthCheckFor(input: ListenerInput, nodePort: number, isProxied: boolean, present?: Service): HealthCheck {
  const { service, annotations, dropped } = input;
  const check = present?.health_check;
  const times = timesFor(input, check);
  const kubeProxyPort = !isProxied && mayCheckKubeProxy(service, annotations) && service.spec.healthCheckNodePort;
  // Hetzner's cloud controller checks the node port, and such a check stays.
  const isInherited = present && check?.port === present.destination_port && !dropped.includes('health-check-port');
  if (kubeProxyPort && !isInherited) {
    const http = { domain: null, path: '/healthz', response: '', status_codes: DEFAULT_STATUS_CODES, tls: false };
    return { protocol: 'http', port: kubeProxyPort, ...times, http };
  }
  const [protocol, port] = [checkProtocolOf(annotations), annotations['health-check-port'] ?? nodePort];
  if (protocol === 'tcp') return { protocol, port, ...times };
  // The HTTP settings of a check on another port, such as kube-proxy's, do not suit this port.
  const probe = check?.port === port || check?.port === present?.destination_port ? check?.http : undefined;
  const http = {
    domain: setting(input, 'health-check-http-domain', probe?.domain ?? undefined) || null,
    path: setting(input, 'health-check-http-path', probe?.path) ?? '/',
    response: probe?.response ?? '',
    status_codes: setting(input, 'http-status-codes', probe?.status_codes) ?? DEFAULT_STATUS_CODES,
    tls: setting(input, 'health-check-http-validate-certificate', probe?.tls) ?? false,
  };
  // Hetzner's cloud controller sends https as the protocol. Hetzner documents it as http with tls.
  if (protocol === 'https' && check?.protocol === 'https') return { protocol, port, ...times, http };
  // The load balancer ends TLS, so a new check that only inherits https speaks plain HTTP to the node.
  const tls = http.tls || annotations['health-check-protocol'] === 'https';
  return { protocol: 'http', port, ...times, http: { ...http, tls } };
}

export function usablePorts({ spec }: KubeService): { port: number; nodePort: number }[] {
  return (spec.ports ?? []).flatMap(({ protocol = 'TCP', port, nodePort }) =>
    protocol === 'TCP' && nodePort ? { port, nodePort } : [],
  );
}

/** The port that HTTP is redirected to. The redirect takes port 80, so there is only one. */
function redirectedPort(input: ListenerInput, present: Service[]): number | undefined {
  const ports = usablePorts(input.service).flatMap(({ port }) => (port === HTTP_PORT ? [] : port));
  const current = present.find(({ listen_port, http }) => http?.redirect_http && ports.includes(listen_port));
  if (input.annotations.protocol !== 'https' || !setting(input, 'http-redirect-http', Boolean(current)))
    return undefined;
  return current?.listen_port ?? (ports.includes(HTTPS_PORT) ? HTTPS_PORT : ports[0]);
}

/** With no `certificates`, an https listener keeps its own, and a new one gets those of another. */
export function listenersFor(
  input: ListenerInput,
  certificates: number[],
  present: Service[] = [],
): { listeners: Service[]; warnings: Warning[] } {
  const { protocol = 'tcp' } = input.annotations;
  const redirected = redirectedPort(input, present);
  const all = usablePorts(input.service);
  const ports = all.filter(({ port }) => !redirected || port !== HTTP_PORT);
  const listeners = ports.map(({ port, nodePort }): Service => {
    const old = present.find(({ listen_port }) => listen_port === port);
    const served = [old, ...present].find((each) => each?.protocol === 'https')?.http?.certificates;
    // The numbers and the cookie's name are Hetzner's defaults.
    const http = {
      cookie_name: setting(input, 'http-cookie-name', old?.http?.cookie_name) ?? 'HCLBSTICKY',
      cookie_lifetime: setting(input, 'http-cookie-lifetime', old?.http?.cookie_lifetime) ?? 300,
      timeout_idle: setting(input, 'http-timeout-idle', old?.http?.timeout_idle) ?? 50,
      sticky_sessions: setting(input, 'http-sticky-sessions', old?.http?.sticky_sessions) ?? false,
      // An update keeps what it does not name, so a listener that leaves https is told to drop both.
      ...(old?.protocol === 'https' && { certificates: [], redirect_http: false }),
      ...(protocol === 'https' && {
        certificates: certificates.length > 0 ? certificates : (served ?? []),
        redirect_http: port === redirected,
      }),
    };
    const proxyprotocol = setting(input, 'uses-proxyprotocol', old?.proxyprotocol) ?? false;
    return {
      protocol,
      listen_port: port,
      destination_port: nodePort,
      proxyprotocol,
      health_check: healthCheckFor(input, nodePort, proxyprotocol, old),
      ...(protocol !== 'tcp' && { http }),
    };
  });
  const clash = `Port 80 does not reach the Service: ${ANNOTATION_PREFIX}http-redirect-http redirects it to port ${redirected}. Remove the port or the annotation`;
  const isIdle = protocol === 'https' && input.annotations['http-redirect-http'] && !redirected;
  const warnings: Warning[] = [
    ...(ports.length < all.length ? [{ reason: 'FieldIgnored', message: clash } as const] : []),
    ...ignoredAnnotations(isIdle ? ['http-redirect-http'] : [], 'the redirect takes port 80; add port 443'),
  ];
  // A redirect must have let go of port 80 before a listener takes it.
  const isLate = ({ listen_port }: Service): number =>
    Number(listen_port === HTTP_PORT && present.some(({ http }) => http?.redirect_http));
  return { listeners: listeners.sort((a, b) => isLate(a) - isLate(b)), warnings };
}

export function ignoredAnnotations(names: string[], why: string): Warning[] {
  const named = namesOf(names.map((name) => ANNOTATION_PREFIX + name));
  return names.length > 0 ? [{ reason: 'AnnotationIgnored', message: `Ignored ${named}: ${why}` }] : [];
}

/** The annotations that have no effect beside these, and why. */
export function idleAnnotations(all: Annotations): [names: AnnotationName[], why: string][] {
  const [isHttps, isManaged] = [all.protocol === 'https', all['certificate-type'] === 'managed'];
  const groups: [AnnotationName[], boolean, string][] = [
    [OF_HTTP, (all.protocol ?? 'tcp') === 'tcp', 'the protocol is tcp'],
    [OF_HTTPS, !isHttps, 'the protocol is not https'],
    [OF_MANAGED, isHttps && !isManaged, 'certificate-type is not managed'],
    [['http-certificates'], isHttps && isManaged, 'certificate-type is managed'],
    [OF_HTTP_CHECK, checkProtocolOf(all) === 'tcp', 'the health check is tcp; set health-check-protocol to http'],
    [['network-zone'], Boolean(all.location), `the location is ${all.location}`],
  ];
  return groups.flatMap(([names, isIdle, why]) => (isIdle ? [[names, why]] : []));
}

export function ignoredFields({ spec }: KubeService): Warning[] {
  const unusable = (spec.ports ?? []).filter(({ protocol = 'TCP', nodePort }) => protocol !== 'TCP' || !nodePort);
  const fields = [
    unusable.length > 0 &&
      `Left out ${namesOf(unusable.map(({ port, protocol }) => `${port}/${protocol}`))}: Hetzner's load balancers carry only TCP, to a node port`,
    spec.loadBalancerIP && "Ignored loadBalancerIP: Hetzner chooses a load balancer's addresses",
  ];
  return fields.flatMap((message): Warning[] => (message ? [{ reason: 'FieldIgnored', message }] : []));
}

export function ingressOf({ public_net, private_net, services }: LoadBalancer, annotations: Annotations): Ingress[] {
  if (annotations.hostname) return [{ hostname: annotations.hostname }];
  // With VIP, kube-proxy short-cuts traffic from inside the cluster, which would then lack the proxy header.
  const isProxied = annotations['uses-proxyprotocol'] ?? services.some(({ proxyprotocol }) => proxyprotocol);
  const addresses = [
    ...(public_net.enabled ? [public_net.ipv4.ip, annotations['ipv6-disabled'] ? null : public_net.ipv6.ip] : []),
    ...(annotations['disable-private-ingress'] ? [] : private_net.map(({ ip }) => ip)),
  ];
  return addresses.flatMap((ip) => (ip ? { ip: canonical(ip), ipMode: isProxied ? 'Proxy' : 'VIP' } : []));
}
