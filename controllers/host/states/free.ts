import type { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { REINSPECT_ANNOTATION } from '../../../api/names.ts';
import { claimantsOf, hostOf, namedBy } from '../../../domain/hosts/claims.ts';
import { NO_ERROR } from '../../../domain/hosts/faults.ts';
import { EVERYTHING } from '../../../operator/indexes.ts';
import { Stalled, Waiting } from '../../../operator/outcomes.ts';
import { assertNoOtherNode, otherNodesOn } from '../exclusive-use.ts';
import { setAside, uncleanWarning } from '../faults.ts';
import type { HostScope } from '../scope.ts';

/** No machine holds the host, or one has only just claimed it. */
export async function free(host: HostScope): Promise<void> {
  if (host.spec.consumerRef) {
    const { machine } = host.waitForConsumer();
    await host.enter('preparing', NO_ERROR);
    host.scope.event('PreparingForProvisioning', `Claimed by ${machine.metadata.name}`);
    return;
  }
  await noteStrayNode(host);
  assertNoOtherNode(host);
  const [claimant] = claimantsOf(host.scope, [host.scope.object]);
  if (claimant) throw new Waiting('NamedByMachine', namedBy(claimant));
  if (host.record.isClean === false) {
    const cause = 'A machine that had lost this host is gone, and nothing has cleaned its node up';
    return setAside(host, 'CleanUpFailed', `${cause}. ${uncleanWarning(host)}`);
  }
  if (host.spec.maintenanceMode) {
    host.scope.setCondition('Ready', {
      isTrue: false,
      reason: 'MaintenanceMode',
      message: 'It is not claimed or rebooted',
    });
  } else if (host.isAskedTo(REINSPECT_ANNOTATION)) {
    await host.enter('inspecting', { hetznerClusterRef: clusterToInspectWith(host) });
  } else {
    host.scope.setCondition('Ready', { isTrue: true, reason: 'Available' });
  }
}

/** A machine that has lost its host goes with no clean-up, so the host must remember its node. */
async function noteStrayNode(host: HostScope): Promise<void> {
  const { scope } = host;
  const isStray = (machine: HetznerBareMetalMachine): boolean =>
    machine.metadata.namespace === scope.object.metadata.namespace && !hostOf(scope, machine);
  if (otherNodesOn(host).some(isStray)) await host.updateRecord({ isClean: false });
}

/** A free host has no credentials of its own. */
function clusterToInspectWith(host: HostScope): string {
  const wanted = host.request(REINSPECT_ANNOTATION);
  const usable = host.scope.list(
    HetznerCluster,
    EVERYTHING,
    ({ spec, metadata }) => Boolean(spec.sshKeys.robotRescueSecretRef) && !metadata.deletionTimestamp,
  );
  const credentials = new Set(usable.map(({ spec }) => JSON.stringify(spec.hetznerSecretRef)));
  const chosen =
    usable.find(({ metadata }) => metadata.name === wanted) ?? (credentials.size === 1 ? usable[0] : undefined);
  if (chosen) return chosen.metadata.name;
  const cure = `set ${REINSPECT_ANNOTATION} to the name of a HetznerCluster here that has sshKeys.robotRescueSecretRef`;
  throw new Stalled('InspectionNeedsCluster', `It is not clear whose Robot credentials to use: ${cure}`);
}
