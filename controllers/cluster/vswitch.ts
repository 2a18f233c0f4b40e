import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, isRequested } from '../../api/names.ts';
import type { Accounts } from '../../domain/accounts/accounts.ts';
import { assertSameAccount, noteLogin } from '../../domain/accounts/same-account.ts';
import { dropDefaultRanges, keepDefaultRange } from '../../domain/addresses/default-range.ts';
import { assertUsable, vSwitchIDOf, vSwitchStatusOf } from '../../domain/addresses/vswitch.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { VSwitch } from '../../hetzner/robot/schemas.ts';
import type { Scope } from '../../operator/scope.ts';
import { cancelCreatedVSwitch, findOrCreateVSwitch, hasAskedForVSwitch } from './vswitch-creation.ts';
import { reportHostsOutsideRange } from './vswitch-range.ts';

type ClusterScope = Scope<HetznerCluster>;
/** Finds or creates the vSwitch, fills `status.vSwitch` and keeps the default range. */
export async function reconcileVSwitch(scope: ClusterScope, accounts: Accounts): Promise<void> {
  const { vSwitch: spec, hetznerSecretRef } = scope.object.spec;
  if (!spec) return;
  const robot = await accounts.robot(scope, hetznerSecretRef);
  const id = spec.id ?? (await findOrCreateVSwitch(scope, robot, Number(spec.vlanID)));
  const vSwitch = await readVSwitch(scope, robot, id);
  if (vSwitch) await scope.update((draft) => noteLogin(draft, robot));
  else assertSameAccount(scope.object, robot);
  const status = vSwitchStatusOf(spec, assertUsable(vSwitch, id));
  await keepDefaultRange(scope, id, status.ipRange);
  scope.status.vSwitch = status;
  reportHostsOutsideRange(scope, status);
}

/** Call it once the cluster's hosts are released. Credentials are needed only if a vSwitch was asked for. */
export async function deleteVSwitch(scope: ClusterScope, accounts: Accounts): Promise<void> {
  if (hasAskedForVSwitch(scope.object) && !isRequested(scope.object, ABANDON_ANNOTATION)) {
    await cancelCreatedVSwitch(scope, await accounts.robot(scope, scope.object.spec.hetznerSecretRef));
  }
  const id = vSwitchIDOf(scope.object);
  if (id) await dropDefaultRanges(scope, id);
}

/** A new cluster's vSwitch is about to be coupled to its network: look for that, less often as time passes. */
function readVSwitch(scope: ClusterScope, robot: RobotAccount, id: number): Promise<VSwitch | undefined> {
  const { metadata, spec, status } = scope.object;
  if (!spec.hcloudNetwork?.enabled || status?.vSwitch?.cloudRange) return robot.vSwitch(id).get(scope, id);
  const pollMs = Math.max(scope.clock.since(metadata.creationTimestamp) / 2, 1000);
  scope.requeueAfter(Math.min(2 * pollMs, 3_600_000));
  return robot.vSwitch(id).get(scope, id, { pollMs });
}
