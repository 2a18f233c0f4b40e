import type { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { REINSPECT_ANNOTATION } from '../../../api/names.ts';
import { Stalled, Waiting } from '../../../operator/outcomes.ts';
import { hostOf } from '../../shared/node-name.ts';
import { claimantsOf, namedBy } from '../claimants.ts';
import { assertNoOtherNode, otherNodesOn } from '../exclusive-use.ts';
import { setAside, uncleanWarning } from '../faults.ts';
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
  await noteStrayNode(host);
  assertNoOtherNode(host);
  const [claimant] = claimantsOf(host.pass, [host.pass.object]);
  if (claimant) throw new Waiting('NamedByMachine', namedBy(claimant));
  if (host.record.isClean === false) {
    const cause = 'A machine that had lost this host is gone, and nothing has cleaned its node up';
    return setAside(host, 'CleanUpFailed', `${cause}. ${uncleanWarning(host)}`);
  }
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

/** A machine that has lost its host goes with no clean-up, so the host must remember its node. */
async function noteStrayNode(host: Host): Promise<void> {
  const { pass } = host;
  const isStray = (machine: HetznerBareMetalMachine): boolean =>
    machine.metadata.namespace === pass.object.metadata.namespace && !hostOf(pass, machine);
  if (otherNodesOn(host).some(isStray)) await host.note({ isClean: false });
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
