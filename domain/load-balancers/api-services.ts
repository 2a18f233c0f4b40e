import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { HTTP_CHECK_ANNOTATION, PROXY_PROTOCOL_ANNOTATION } from '../../api/load-balancer.ts';
import { isSwitchedOn } from '../../api/names.ts';
import type { WaitReason } from '../../api/reasons/all.ts';
import type { HealthCheck, LoadBalancer, Service } from '../../hetzner/cloud/load-balancers.ts';
import { namesOf } from '../../operator/messages.ts';
import type { KubeObject } from '../../operator/objects.ts';
import { type NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Entry, Ledger } from '../ownership/ledger.ts';
import type { Plan } from '../ownership/plan.ts';
import { CHECK_TIMES, checkTimes, serviceChanges, serviceEntry, serviceRemovals } from './changes.ts';

// Decisions about the load balancer's services.

export type LoadBalancerSpec = NonNullable<HetznerCluster['spec']['controlPlaneLoadBalancer']>;
type ExtraService = NonNullable<LoadBalancerSpec['extraServices']>[number];

export interface ServiceInput {
  spec: LoadBalancerSpec;
  listenPort: number;
  controlPlanes: KubeObject[];
  isBorrowed: boolean;
}

/**
 * A target needs `retries` good checks to get traffic. `kubeadm init` dials the endpoint for a minute from when its
 * API server is up, of which the defaults would take three quarters.
 */
const API_CHECK_TIMES = { interval: 5, timeout: 4 };
const HTTP_PROBE = { domain: null, path: '/' };

/**
 * Once the API servers have been switched over, a load balancer that loses the setting gets it back without another
 * check of the machines' annotations.
 */
const PROXY_ENTRY: Entry = 'switched-to proxy-protocol';
const HTTP_CHECK_ENTRY: Entry = 'switched-to http-check';

function plainService(protocol: string, listen_port: number, destination_port: number, present?: Service): Service {
  const check = present?.health_check ?? { protocol: 'tcp', port: destination_port, ...CHECK_TIMES };
  // A check of the old destination moves with it.
  const port = check.port === present?.destination_port ? destination_port : check.port;
  const proxyprotocol = present?.proxyprotocol ?? false;
  return { protocol, listen_port, destination_port, proxyprotocol, health_check: { ...check, port } };
}

function healthCheckOf({ healthCheck: wanted, port }: LoadBalancerSpec, base: HealthCheck): HealthCheck {
  if (!wanted) return base;
  const check = {
    protocol: 'tcp',
    port: wanted.port ?? port,
    ...checkTimes({ interval: wanted.intervalSeconds, timeout: wanted.timeoutSeconds }, base),
    retries: wanted.retries ?? base.retries,
  };
  if (wanted.protocol === 'tcp') return check;
  const { domain, path, response, statusCodes } = wanted;
  const given = Object.entries({ domain, path, response, status_codes: statusCodes?.length ? statusCodes : undefined });
  const probe = Object.fromEntries(given.filter(([, value]) => value !== undefined));
  return {
    ...check,
    protocol: 'http',
    http: { ...HTTP_PROBE, ...base.http, ...probe, tls: wanted.protocol === 'https' },
  };
}

/** The API servers' service as the spec has it. What the spec leaves out stays as it is in `present`. */
export function apiService(spec: LoadBalancerSpec, listenPort: number, present?: Service): Service {
  const service = plainService('tcp', listenPort, spec.port, present);
  const hasTimes = present ?? spec.healthCheck?.intervalSeconds ?? spec.healthCheck?.timeoutSeconds;
  const health_check = healthCheckOf(spec, { ...service.health_check, ...(hasTimes ? {} : API_CHECK_TIMES) });
  return { ...service, proxyprotocol: spec.enableProxyProtocol ?? false, health_check };
}

/** A switch that running API servers may not be ready for waits until each control plane machine says that it is. */
function safeApiService(input: ServiceInput, present: Service | undefined, ledger: Ledger): [Service, NotReady[]] {
  const service = apiService(input.spec, input.listenPort, present);
  const waits: NotReady[] = [];
  if (!present) return [service, waits];
  const mustWait = (entry: Entry, annotation: string, reason: WaitReason): boolean => {
    const unready = input.controlPlanes.filter((machine) => !isSwitchedOn(machine, annotation));
    if (ledger.has(entry) || unready.length === 0) return false;
    const names = namesOf(unready.map(({ metadata }) => metadata.name));
    waits.push(new Waiting(reason, `Waiting for ${names} to be replaced, or annotated ${annotation}: "true"`));
    return true;
  };
  if (service.proxyprotocol && !present.proxyprotocol) {
    service.proxyprotocol = !mustWait(PROXY_ENTRY, PROXY_PROTOCOL_ANNOTATION, 'WaitingToActivateProxyProtocol');
  }
  // Someone turned it on before the service was ours, so the API servers expect it.
  if (ledger.has(PROXY_ENTRY) || (present.proxyprotocol && !ledger.has(serviceEntry(present)))) {
    service.proxyprotocol = true;
  }
  const becomesHttp = service.health_check.protocol === 'http' && present.health_check.protocol !== 'http';
  if (becomesHttp && mustWait(HTTP_CHECK_ENTRY, HTTP_CHECK_ANNOTATION, 'WaitingToActivateHTTPHealthCheck')) {
    service.health_check = present.health_check;
  }
  return [service, waits];
}

function apiEntry(port: number): Entry {
  return `api-service ${port}`;
}

function extraEntry(port: number): Entry {
  return `extra-service ${port}`;
}

/**
 * The ports that the endpoint has had. Kubelets and kubeconfigs still dial them, so they are served like the present
 * one until someone deletes them at Hetzner.
 */
function formerPorts({ spec, listenPort }: ServiceInput, { services }: LoadBalancer, ledger: Ledger): number[] {
  // A resource ledger from the first release does not say what a service is for.
  const looksLikeOne = ({ protocol, listen_port: port, destination_port }: Service): boolean =>
    protocol === 'tcp' &&
    destination_port === spec.port &&
    !ledger.has(extraEntry(port)) &&
    !spec.extraServices?.some((extra) => extra.listenPort === port && leadsToApi(spec, extra));
  return services
    .filter((service) => ledger.has(serviceEntry(service)) && service.listen_port !== listenPort)
    .filter((service) => ledger.has(apiEntry(service.listen_port)) || looksLikeOne(service))
    .map(({ listen_port }) => listen_port);
}

function leadsToApi(
  { port }: LoadBalancerSpec,
  { protocol = 'tcp', listenPort, destinationPort }: ExtraService,
): boolean {
  return protocol === 'tcp' && (destinationPort ?? listenPort) === port;
}

function extraServiceProblem({ spec, listenPort }: ServiceInput, apiPorts: number[]): Stalled | undefined {
  const { extraServices = [] } = spec;
  const ports = extraServices.map((extra) => extra.listenPort);
  const index = extraServices.findIndex((extra, at) => {
    const port = extra.listenPort;
    if (!port || port === listenPort || ports.indexOf(port) < at) return true;
    return apiPorts.includes(port) && !leadsToApi(spec, extra);
  });
  if (index < 0) return undefined;
  const holder = apiPorts.includes(ports[index] ?? 0) ? 'leads to the API servers' : "is another service's";
  const fault = ports[index] ? `${ports[index]} ${holder}` : 'is missing';
  const field = `spec.controlPlaneLoadBalancer.extraServices[${index}].listenPort`;
  return new Stalled('ExtraServiceInvalid', `${field} ${fault}: give each service a port of its own`);
}

export function planServices(
  input: ServiceInput,
  balancer: LoadBalancer,
  ledger: Ledger,
): Required<Plan<LoadBalancer>> {
  const { id, services } = balancer;
  const at = (port: number): Service | undefined => services.find(({ listen_port }) => listen_port === port);
  const former = formerPorts(input, balancer, ledger);
  // A new port leads to the same API servers, which may not be ready for a switch either.
  const [api, problems] = safeApiService(input, at(input.listenPort) ?? at(former[0] ?? 0), ledger);
  const wanted = new Map([[api.listen_port, api]]);
  for (const port of former) wanted.set(port, safeApiService({ ...input, listenPort: port }, at(port), ledger)[0]);
  const apiPorts = [...wanted.keys()];
  for (const { protocol = 'tcp', listenPort: port, destinationPort } of input.spec.extraServices ?? []) {
    if (port && !wanted.has(port)) wanted.set(port, plainService(protocol, port, destinationPort ?? port, at(port)));
  }
  const invalid = extraServiceProblem(input, apiPorts);
  if (invalid) problems.unshift(invalid);

  // Removals come first, since a load balancer has room for few services. While an extra service is invalid, none is
  // removed: it may be a typing error.
  const changes = invalid ? [] : serviceRemovals(balancer, ledger, [...wanted.keys()]);
  const entries = services.map(serviceEntry).filter((entry) => ledger.has(entry));
  const extraPorts = [
    ...wanted.keys(),
    ...services.map(({ listen_port }) => listen_port).filter((port) => ledger.has(extraEntry(port))),
  ];
  entries.push(...apiPorts.map(apiEntry), ...extraPorts.filter((port) => !apiPorts.includes(port)).map(extraEntry));
  for (const [port, service] of wanted) {
    const present = at(port);
    const isForeign = present !== undefined && input.isBorrowed && !ledger.has(serviceEntry(service));
    if (isForeign && (present.protocol !== service.protocol || present.destination_port !== service.destination_port)) {
      const cause = `Port ${port} of load balancer ${id} has someone else's service, to port ${present.destination_port}`;
      problems.unshift(new Stalled('LoadBalancerPortTaken', `${cause}: remove it, or choose another port`));
      continue;
    }
    if (!isForeign) entries.push(serviceEntry(service));
    changes.push(...serviceChanges(balancer, service));
  }
  if (api.proxyprotocol && entries.includes(serviceEntry(api))) entries.push(PROXY_ENTRY);
  if (api.health_check.protocol === 'http') entries.push(HTTP_CHECK_ENTRY);
  return { changes, ledger: { topics: ['service', 'api-service', 'extra-service', 'switched-to'], entries }, problems };
}
