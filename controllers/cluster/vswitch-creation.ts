import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION } from '../../api/names.ts';
import { CREATED_VSWITCH_ANNOTATION } from '../../api/vswitch.ts';
import { assertSameAccount, noteLogin } from '../../domain/accounts/same-account.ts';
import { clustersByVSwitch, createdVSwitchID } from '../../domain/addresses/vswitch.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { HetznerError, ignoring, isRefusal, NoAnswer } from '../../hetzner/errors.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { VSwitch } from '../../hetzner/robot/schemas.ts';
import { keyOf, setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';

// A vSwitch that we create. Robot has no labels, so an annotation is the only proof that it is ours.

type ClusterScope = Scope<HetznerCluster>;

/** How long a request that got no answer may still take effect. */
const SETTLE_MS = 5000;
const STALLED_RETRY_MS = 5 * 60_000;

/** A namespace's name has no dot, so no two clusters share this one. */
function nameFor({ metadata }: HetznerCluster): string {
  return `${metadata.name}.${metadata.namespace}`;
}

export function hasAskedForVSwitch({ metadata, spec }: HetznerCluster): boolean {
  const isAnnotated = metadata.annotations?.[CREATED_VSWITCH_ANNOTATION] !== undefined;
  return isAnnotated && spec.vSwitch !== undefined && spec.vSwitch.id === undefined;
}

function annotate(value?: number | string): (draft: HetznerCluster) => void {
  return (draft) => setEntry(draft, 'annotations', CREATED_VSWITCH_ANNOTATION, value?.toString());
}

/** The ID of the cluster's own vSwitch, if there is one. After a lost reply it is found by name and VLAN. */
async function findCreated(scope: ClusterScope, robot: RobotAccount): Promise<number | undefined> {
  const cluster = scope.object;
  const known = createdVSwitchID(cluster);
  if (known) return known;
  const [name, vlanID] = [nameFor(cluster), cluster.spec.vSwitch?.vlanID];
  if (hasAskedForVSwitch(cluster)) assertSameAccount(cluster, robot);
  const ids = (await robot.client.findVSwitches(name))
    .filter((vSwitch) => !vSwitch.cancelled && vSwitch.vlan === vlanID)
    .map(({ id }) => id);
  if (ids.length > (hasAskedForVSwitch(cluster) ? 1 : 0)) {
    const found = `Robot has vSwitch ${ids.join(' and ')} named ${name} on VLAN ${vlanID}, which may be someone else's`;
    const remedy = `set the annotation ${CREATED_VSWITCH_ANNOTATION} to the ID that is this cluster's, or rename the others`;
    throw new Stalled('VSwitchAmbiguous', `${found}: ${remedy}`, STALLED_RETRY_MS);
  }
  if (ids[0]) await scope.update(annotate(ids[0]));
  else waitForUnansweredRequest(scope, robot);
  return ids[0];
}

function waitForUnansweredRequest({ object, clock }: ClusterScope, robot: RobotAccount): void {
  const askedAt = object.metadata.annotations?.[CREATED_VSWITCH_ANNOTATION];
  const waitMs = Math.max(SETTLE_MS, robot.budget.paceMs('POST /vswitch')) - clock.since(askedAt);
  if (waitMs > 0) throw new Waiting('WaitingForVSwitch', 'Waiting to see whether Robot created the vSwitch', waitMs);
}

export async function findOrCreateVSwitch(scope: ClusterScope, robot: RobotAccount, vlanID: number): Promise<number> {
  const found = await findCreated(scope, robot);
  if (found) return found;
  await scope.beforeOutsideWrite((draft) => {
    annotate(scope.clock.stamp())(draft);
    noteLogin(draft, robot);
  });
  try {
    const id = await robot.client.createVSwitch(nameFor(scope.object), vlanID);
    scope.event('VSwitchCreated', `Created vSwitch ${id} on VLAN ${vlanID}`);
    await scope.update(annotate(id));
    return id;
  } catch (error) {
    // Nothing was created, so a deletion need not ask Robot.
    if (error instanceof HetznerError && !(error instanceof NoAnswer)) await scope.update(annotate());
    if (!isRefusal(error, 'VSWITCH_LIMIT_REACHED')) throw error;
    const message = 'The Robot account can have no more vSwitches: cancel one that is no longer needed';
    throw new Stalled('VSwitchLimitReached', message, STALLED_RETRY_MS);
  }
}

export async function cancelCreatedVSwitch(scope: ClusterScope, robot: RobotAccount): Promise<void> {
  const id = await findCreated(scope, robot);
  if (!id) return;
  const inventory = robot.vSwitch(id);
  const isToCancel = (vSwitch: VSwitch | undefined): boolean => {
    if (!vSwitch) assertSameAccount(scope.object, robot);
    if (!vSwitch || vSwitch.cancelled) return false;
    const obstacle = obstacleTo(scope, vSwitch);
    if (!obstacle) return true;
    const message = `vSwitch ${id} ${obstacle}, or set the annotation ${ABANDON_ANNOTATION} to "true" to keep the vSwitch`;
    throw new Stalled('VSwitchInUse', message);
  };
  // The cached read throws while the vSwitch is in use, and wakes us when that changes. It may be minutes old, so a
  // direct read decides.
  isToCancel(await inventory.get(scope, id));
  const current = await robot.client.getVSwitch(id);
  if (current) inventory.put(current);
  if (!isToCancel(current) || !current) return;
  await scope.beforeOutsideWrite();
  await robot.client.cancelVSwitch(id).catch(ignoring('CONFLICT', 'NOT_FOUND'));
  inventory.put({ ...current, cancelled: true });
  scope.event('VSwitchCancelled', `Cancelled vSwitch ${id}`);
}

/** The cluster's hosts have left by now, so whatever is on the vSwitch is someone else's. */
function obstacleTo(scope: ClusterScope, { id, name, server, subnet }: VSwitch): string | undefined {
  const expected = nameFor(scope.object);
  if (name !== expected) return `is not named ${expected}, so it may be someone else's: rename it in Robot`;
  if (server.length > 0) {
    return `still has server ${server.map((member) => member.server_number ?? 'of unknown number').join(', ')}: remove it in Robot`;
  }
  if (subnet.length > 0) return 'has a public subnet: cancel that in Robot';
  const user = scope.listAll(HetznerCluster, clustersByVSwitch(id)).find((cluster) => isLiving(scope, cluster));
  return user && `is used by HetznerCluster ${keyOf(user.metadata)}: delete that`;
}
