import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { hostStateOf } from '../hosts/state.ts';
import { dedicatedControlPlanesOf, stageOfCluster } from './control-planes.ts';
import { isKnownHolder } from './state.ts';

/** Time for three slow routing calls to Robot. */
const HAND_OVER_MS = 5 * 60_000;

/** Call before a host's clean-up. It waits while the host has the failover address, and another could take it. */
export function waitForHandOver(scope: BaseScope<HetznerBareMetalHost>, releasedAt: number): void {
  const { hetznerClusterRef, ipv4 } = hostStateOf(scope.object);
  const address = scope.select(HetznerCluster, hetznerClusterRef, (cluster) =>
    cluster && isKnownHolder(cluster, ipv4) ? cluster.spec.controlPlaneFailoverIP : undefined,
  );
  if (!address || stageOfCluster(scope).isDeleted) return;
  if (!dedicatedControlPlanesOf(scope).some(({ phase }) => phase === 'installed')) return;
  const leftMs = releasedAt + HAND_OVER_MS - scope.clock.now();
  if (leftMs > 0) {
    throw new Waiting('HandingOverFailoverIP', `Waiting for another control plane to get ${address}`, leftMs);
  }
  const message = `Cleaning up, though no other control plane has got ${address} in five minutes`;
  // Every poll of the clean-up gets here, so the Event is keyed by the release's time and sent once.
  const notice = { type: 'Warning', reason: 'FailoverIPNotHandedOver', message } as const;
  scope.runtime.events.send(scope.object, notice, String(releasedAt));
}
