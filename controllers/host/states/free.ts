import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { REINSPECT_ANNOTATION } from '../../../api/names.ts';
import { Stalled, Waiting } from '../../../operator/outcomes.ts';
import { claimantsOf, namedBy } from '../claimants.ts';
import { assertNoOtherNode } from '../exclusive-use.ts';
import type { Host } from '../host.ts';
import { orderOf } from '../order.ts';
import { NO_ERROR } from '../record.ts';

/** No machine holds the host, or one has only just claimed it. */
export async function free(host: Host): Promise<void> {
  if (host.spec.consumerRef) {
    const { machine } = orderOf(host);
    await host.enter('preparing', NO_ERROR);
    host.pass.event('PreparingForProvisioning', `Claimed by ${machine.metadata.name}`);
    return;
  }
  assertNoOtherNode(host);
  const [claimant] = claimantsOf(host.pass, [host.pass.object]);
  if (claimant) throw new Waiting('NamedByMachine', namedBy(claimant));
  if (host.spec.maintenanceMode) {
    host.pass.setCondition('Ready', {
      isTrue: false,
      reason: 'MaintenanceMode',
      message: 'It is not claimed or rebooted',
    });
  } else if (host.isAskedTo(REINSPECT_ANNOTATION)) {
    await host.enter('inspecting', { hetznerClusterRef: clusterToInspectWith(host) });
  } else {
    host.pass.setCondition('Ready', { isTrue: true, reason: 'Available' });
  }
}

/** A free host has no credentials of its own. */
function clusterToInspectWith(host: Host): string {
  const wanted = host.request(REINSPECT_ANNOTATION);
  const usable = host.pass.list(
    HetznerCluster,
    ({ spec, metadata }) => Boolean(spec.sshKeys.robotRescueSecretRef) && !metadata.deletionTimestamp,
  );
  const credentials = new Set(usable.map(({ spec }) => JSON.stringify(spec.hetznerSecretRef)));
  const chosen =
    usable.find(({ metadata }) => metadata.name === wanted) ?? (credentials.size === 1 ? usable[0] : undefined);
  if (chosen) return chosen.metadata.name;
  const cure = `set ${REINSPECT_ANNOTATION} to the name of a HetznerCluster here that has sshKeys.robotRescueSecretRef`;
  throw new Stalled('InspectionNeedsCluster', `It is not clear whose Robot credentials to use: ${cure}`);
}
