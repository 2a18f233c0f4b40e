import { isDeepStrictEqual } from 'node:util';
import type { LoadBalancer, Service } from '../../hetzner/cloud/load-balancers.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Entry, Ledger } from '../ownership/ledger.ts';
import type { Change } from '../ownership/plan.ts';

// The changes that the API server's load balancer and those of Services have in common.

export function propertyChanges(
  { type, algorithm, name }: { type?: string; algorithm?: string; name?: string },
  balancer: LoadBalancer,
): Change<LoadBalancer>[] {
  const { id } = balancer;
  const changes: Change<LoadBalancer>[] = [];
  const change = (property: string, value: string, apply: Change<LoadBalancer>['apply']): void => {
    const what = `change the ${property.toLowerCase()} of load balancer ${id} to ${value}`;
    changes.push({ reason: `ChangeLoadBalancer${property}`, what, apply });
  };
  if (type && type !== balancer.load_balancer_type.name)
    change('Type', type, (api) => api.loadBalancers.changeType(id, type));
  if (algorithm && algorithm !== balancer.algorithm.type) {
    change('Algorithm', algorithm, (api) => api.loadBalancers.changeAlgorithm(id, algorithm));
  }
  if (name && name !== balancer.name) change('Name', name, (api) => api.loadBalancers.update(id, { name }));
  return changes;
}

function comparable({ health_check: { http, ...check }, http: _options, ...service }: Service): object {
  const probe = check.protocol !== 'tcp' && [
    [http?.domain || '', http?.path, http?.response ?? '', Boolean(http?.tls)],
    [...new Set(http?.status_codes?.map((code) => code.trim()))].sort(),
  ];
  return { ...service, check, probe };
}

export function serviceEntry({ listen_port }: Service): Entry {
  return `service ${listen_port}`;
}

export function serviceRemovals(balancer: LoadBalancer, ledger: Ledger, kept: number[] = []): Change<LoadBalancer>[] {
  return balancer.services
    .filter((service) => ledger.has(serviceEntry(service)) && !kept.includes(service.listen_port))
    .map(({ listen_port }) => ({
      reason: 'LoadBalancerServiceDeleted',
      effect: 'removes',
      what: `delete service ${listen_port} of load balancer ${balancer.id}`,
      apply: ({ loadBalancers }) => loadBalancers.deleteService(balancer.id, listen_port),
    }));
}

/** Hetzner's own defaults. */
export const CHECK_TIMES = { interval: 15, timeout: 10, retries: 3 };

type CheckTimes = { interval: number; timeout: number };

/** Hetzner refuses a timeout that is longer than the interval, so the one that is not given makes way. */
export function checkTimes(given: Partial<CheckTimes>, base: CheckTimes): CheckTimes {
  const [interval, timeout] = [given.interval ?? base.interval, given.timeout ?? base.timeout];
  if (interval === base.interval && timeout === base.timeout) return { interval, timeout };
  return {
    interval: given.interval ?? Math.max(interval, timeout),
    timeout: given.timeout ?? Math.min(interval, timeout),
  };
}

/** Of the HTTP options, only those that `wanted` has count. */
export function serviceChanges({ id, services }: LoadBalancer, wanted: Service): Change<LoadBalancer>[] {
  const port = wanted.listen_port;
  const present = services.find(({ listen_port }) => listen_port === port);
  const optionsOf = (http: Service['http']): object => ({
    ...http,
    certificates: http?.certificates?.toSorted((a, b) => a - b),
  });
  const hasOptions = isDeepStrictEqual(optionsOf({ ...present?.http, ...wanted.http }), optionsOf(present?.http));
  if (present && hasOptions && isDeepStrictEqual(comparable(present), comparable(wanted))) return [];
  return [
    {
      reason: present ? 'LoadBalancerServiceUpdated' : 'LoadBalancerServiceAdded',
      what: present ? `update service ${port} of load balancer ${id}` : `add service ${port} to load balancer ${id}`,
      apply: ({ loadBalancers }) => loadBalancers[present ? 'updateService' : 'addService'](id, wanted),
    },
  ];
}

export function attachment(
  { id }: LoadBalancer,
  networkID: number,
  ip?: string,
  ipRange?: string,
): Change<LoadBalancer> {
  return {
    reason: 'LoadBalancerAttachedToNetwork',
    what: `attach load balancer ${id} to network ${networkID}`,
    apply: ({ loadBalancers }) => loadBalancers.attachToNetwork(id, networkID, ip, ipRange),
  };
}

export function detachment({ id }: LoadBalancer, network: number): Change<LoadBalancer> {
  return {
    reason: 'LoadBalancerDetachedFromNetwork',
    effect: 'removes',
    what: `detach load balancer ${id} from network ${network}`,
    apply: ({ loadBalancers }) => loadBalancers.detachFromNetwork(id, network),
  };
}

export function inOtherNetwork({ id, private_net }: LoadBalancer): Stalled {
  const message = `Load balancer ${id} is in network ${private_net[0]?.network}, and can be in only one: detach it there`;
  return new Stalled('LoadBalancerInOtherNetwork', message);
}

/** Hetzner allows a public target only while the public interface is on, so that decides the order. */
export function withInterface(
  { id, public_net }: LoadBalancer,
  isPublic: boolean,
  targetChanges: Change<LoadBalancer>[],
): Change<LoadBalancer>[] {
  if (isPublic === public_net.enabled) return targetChanges;
  const change: Change<LoadBalancer> = {
    reason: 'ChangeLoadBalancerPublicInterface',
    what: `turn the public interface of load balancer ${id} ${isPublic ? 'on' : 'off'}`,
    apply: ({ loadBalancers }) => loadBalancers.setPublicInterface(id, isPublic),
  };
  return isPublic ? [change, ...targetChanges] : [...targetChanges, change];
}
