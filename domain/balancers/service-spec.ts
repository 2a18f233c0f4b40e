import type { HealthCheck, LoadBalancer, Service } from '../../hetzner/cloud/load-balancers.ts';
import { namesOf } from '../../operator/messages.ts';
import type { Reason } from '../../operator/outcomes.ts';
import { canonical } from '../addresses/ip.ts';
import type { AnnotationName, Annotations } from './annotations.ts';
import { CHECK_TIMES } from './changes.ts';
import { ANNOTATION_PREFIX, type Ingress, type KubeService, SOURCE_RANGES_ANNOTATION } from './kubernetes-service.ts';

// From a Service and its annotations to the services of its balancer.

/** Something that the Service asks for and does not get. The rest goes on. */
export interface Warning {
  reason: Reason;
  message: string;
}

const ANYWHERE = '0.0.0.0/0';
/** Hetzner's own defaults, so that removing an annotation undoes it. */
const HTTP_DEFAULTS = { cookie_name: 'HCLBSTICKY', cookie_lifetime: 300, timeout_idle: 50 };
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
const OF_CHECK: AnnotationName[] = [
  'health-check-protocol',
  'health-check-port',
  'health-check-interval',
  'health-check-timeout',
  'health-check-retries',
  ...OF_HTTP_CHECK,
];

function checkProtocolOf(annotations: Annotations): string {
  const hasCheck = OF_CHECK.some((name) => annotations[name] !== undefined);
  return annotations['health-check-protocol'] ?? ((hasCheck && annotations.protocol) || 'tcp');
}

function healthCheckFor({ spec }: KubeService, annotations: Annotations, nodePort: number): HealthCheck {
  const times = {
    interval: annotations['health-check-interval'] ?? CHECK_TIMES.interval,
    timeout: annotations['health-check-timeout'] ?? CHECK_TIMES.timeout,
    retries: annotations['health-check-retries'] ?? CHECK_TIMES.retries,
  };
  const isOwnCheck = ['health-check-protocol', 'health-check-port', ...OF_HTTP_CHECK].some(
    (name) => name in annotations,
  );
  // Checks speak the proxy protocol too, which kube-proxy does not. A node with no pod fails the TCP check as well.
  if (spec.healthCheckNodePort && !isOwnCheck && !annotations['uses-proxyprotocol']) {
    const http = { domain: null, path: '/healthz', response: '', status_codes: DEFAULT_STATUS_CODES, tls: false };
    return { protocol: 'http', port: spec.healthCheckNodePort, ...times, http };
  }
  const [protocol, port] = [checkProtocolOf(annotations), annotations['health-check-port'] ?? nodePort];
  if (protocol === 'tcp') return { protocol, port, ...times };
  const http = {
    domain: annotations['health-check-http-domain'] ?? null,
    path: annotations['health-check-http-path'] ?? '/',
    response: '',
    status_codes: annotations['http-status-codes'] ?? DEFAULT_STATUS_CODES,
    // The balancer ends TLS, so a check that only inherits https speaks plain HTTP to the node.
    tls: annotations['health-check-http-validate-certificate'] ?? annotations['health-check-protocol'] === 'https',
  };
  return { protocol: 'http', port, ...times, http };
}

function usablePorts({ spec }: KubeService): { port: number; nodePort: number }[] {
  return (spec.ports ?? []).flatMap(({ protocol = 'TCP', port, nodePort }) =>
    protocol === 'TCP' && nodePort ? { port, nodePort } : [],
  );
}

export function servicesFor(service: KubeService, annotations: Annotations, certificates: number[]): Service[] {
  const { protocol = 'tcp' } = annotations;
  const http = {
    cookie_name: annotations['http-cookie-name'] ?? HTTP_DEFAULTS.cookie_name,
    cookie_lifetime: annotations['http-cookie-lifetime'] ?? HTTP_DEFAULTS.cookie_lifetime,
    timeout_idle: annotations['http-timeout-idle'] ?? HTTP_DEFAULTS.timeout_idle,
    sticky_sessions: annotations['http-sticky-sessions'] ?? false,
    ...(protocol === 'https' && { certificates, redirect_http: annotations['http-redirect-http'] ?? false }),
  };
  return usablePorts(service).map(({ port, nodePort }) => ({
    protocol,
    listen_port: port,
    destination_port: nodePort,
    proxyprotocol: annotations['uses-proxyprotocol'] ?? false,
    health_check: healthCheckFor(service, annotations, nodePort),
    ...(protocol !== 'tcp' && { http }),
  }));
}

export function ignoredAnnotations(names: string[], why: string): Warning[] {
  const named = namesOf(names.map((name) => ANNOTATION_PREFIX + name));
  return names.length > 0 ? [{ reason: 'AnnotationIgnored', message: `Ignored ${named}: ${why}` }] : [];
}

/** `own` are the Service's own annotations, and `all` have the cluster's defaults too. */
export function warningsAbout(service: KubeService, own: Annotations, all: Annotations): Warning[] {
  const { metadata, spec } = service;
  const idle = (names: AnnotationName[], isIdle: boolean, why: string): Warning[] =>
    ignoredAnnotations(isIdle ? names.filter((name) => own[name]) : [], why);
  const [isHttps, isManaged] = [all.protocol === 'https', all['certificate-type'] === 'managed'];
  const unusable = (spec.ports ?? []).filter(({ protocol = 'TCP', nodePort }) => protocol !== 'TCP' || !nodePort);
  const ranges = spec.loadBalancerSourceRanges ?? metadata.annotations?.[SOURCE_RANGES_ANNOTATION]?.split(',') ?? [];
  const fields = [
    unusable.length > 0 &&
      `Left out ${namesOf(unusable.map(({ port, protocol }) => `${port}/${protocol}`))}: Hetzner's balancers carry only TCP, to a node port`,
    ranges.some((range) => range.trim()) &&
      !ranges.some((range) => range.trim() === ANYWHERE) &&
      "Ignored loadBalancerSourceRanges: Hetzner's balancers cannot filter clients, so this one is open to all",
    spec.loadBalancerIP && "Ignored loadBalancerIP: Hetzner chooses a balancer's addresses",
  ];
  return [
    ...idle(OF_HTTP, (all.protocol ?? 'tcp') === 'tcp', 'the protocol is tcp'),
    ...idle(OF_HTTPS, !isHttps, 'the protocol is not https'),
    ...idle(OF_MANAGED, isHttps && !isManaged, 'certificate-type is not managed'),
    ...idle(['http-certificates'], isHttps && isManaged, 'certificate-type is managed'),
    ...idle(OF_HTTP_CHECK, checkProtocolOf(all) === 'tcp', "the health check's protocol is tcp"),
    ...idle(['network-zone'], Boolean(own.location), 'a location is given'),
    ...fields.flatMap((message): Warning[] => (message ? [{ reason: 'FieldIgnored', message }] : [])),
  ];
}

export function ingressOf({ public_net, private_net }: LoadBalancer, annotations: Annotations): Ingress[] {
  if (annotations.hostname) return [{ hostname: annotations.hostname }];
  // With VIP, kube-proxy short-cuts traffic from inside the cluster, which would then lack the proxy header.
  const ipMode = annotations['uses-proxyprotocol'] ? 'Proxy' : 'VIP';
  const addresses = [
    ...(public_net.enabled ? [public_net.ipv4.ip, annotations['ipv6-disabled'] ? null : public_net.ipv6.ip] : []),
    ...(annotations['disable-private-ingress'] ? [] : private_net.map(({ ip }) => ip)),
  ];
  return addresses.flatMap((ip) => (ip ? { ip: canonical(ip), ipMode } : []));
}
