import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { unavailabilityOf } from '../../domain/hosts/choice.ts';
import { isErasePending } from '../../domain/hosts/erase.ts';
import { faultOf } from '../../domain/hosts/faults.ts';
import { lifecycleStateOf } from '../../domain/hosts/lifecycle.ts';
import { hostStateOf, provisioningStateOf } from '../../domain/hosts/state.ts';
import type { Services } from '../../domain/services.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { addGauge, type Sample } from '../../operator/metrics.ts';

function stateInMetrics(host: HetznerBareMetalHost): string {
  if (faultOf(host)) return 'failed';
  if (provisioningStateOf(host)) return provisioningStateOf(host);
  if (host.status?.robot?.listed === false) return 'unlisted';
  return hostStateOf(host).heldFor ? 'held' : 'free';
}

function isAvailable(host: HetznerBareMetalHost): boolean {
  return conditionOf(host, 'Ready')?.reason === 'Available' && !host.spec.consumerRef && !unavailabilityOf(host);
}

function eraseStateOf(host: HetznerBareMetalHost): string {
  if (host.spec.consumerRef) return 'waiting';
  return conditionOf(host, 'Stalled') ? 'failed' : 'running';
}

function rebuildStateOf(host: HetznerBareMetalHost): string | undefined {
  // It is the reason of SystemDisksPresent if the node runs, and else of Ready.
  if (host.status?.conditions?.some(({ reason }) => reason === 'SystemDiskReplaced')) return 'failed';
  if (lifecycleStateOf(hostStateOf(host)) !== 'rebuilding-after-repair') return undefined;
  return conditionOf(host, 'Stalled') ? 'failed' : 'running';
}

export function addHostMetrics({ registry, store }: Services): void {
  const gauge = (
    name: string,
    help: string,
    labels: string[],
    sampleOf: (host: HetznerBareMetalHost) => Sample | undefined,
  ): void => {
    const samples = (): Sample[] =>
      store
        .cache(HetznerBareMetalHost)
        .list()
        .flatMap((host): Sample[] => {
          const sample = sampleOf(host);
          return sample ? [[{ namespace: host.metadata.namespace, ...sample[0] }, sample[1]]] : [];
        });
    addGauge(registry, { name, help, labelNames: ['namespace', ...labels] }, samples, 'inc');
  };
  gauge(
    'capi_hetzner_hosts',
    'Dedicated hosts, by provisioning state, or else free, held, unlisted or failed.',
    ['state'],
    (host) => [{ state: stateInMetrics(host) }, 1],
  );
  // Every host gives a sample, so that a product with no free host shows as 0.
  gauge(
    'capi_hetzner_hosts_available',
    'Dedicated hosts that any machine could claim.',
    ['product', 'location'],
    (host) => {
      const { product = '', location = '' } = host.status?.robot ?? {};
      return [{ product, location }, Number(isAvailable(host))];
    },
  );
  gauge(
    'capi_hetzner_host_erase',
    'Is 1 for a host with a pending erase: waiting for its machine to go, running, or failed, which includes one that is stuck.',
    ['host', 'state'],
    (host) => (isErasePending(host) ? [{ host: host.metadata.name, state: eraseStateOf(host) }, 1] : undefined),
  );
  gauge(
    'capi_hetzner_host_rebuild',
    "Is 1 for a host that has lost a system disk in a repair: its RAID's rebuild is running in rescue, or has failed or is not possible.",
    ['host', 'state'],
    (host) => {
      const state = rebuildStateOf(host);
      return state ? [{ host: host.metadata.name, state }, 1] : undefined;
    },
  );
  gauge(
    'capi_hetzner_host_cancelled',
    'Is 1 for a host whose server is cancelled in Robot.',
    ['host', 'machine', 'paid_until'],
    ({ metadata, spec, status }) => {
      const labels = {
        host: metadata.name,
        machine: spec.consumerRef?.name ?? '',
        paid_until: status?.robot?.paidUntil ?? '',
      };
      return status?.robot?.cancelled ? [labels, 1] : undefined;
    },
  );
}
