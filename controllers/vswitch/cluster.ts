import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, isRequested } from '../../api/names.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import type { VSwitch } from '../../hetzner/robot/schemas.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import type { Accounts } from '../shared/accounts.ts';
import { contains, prefixLengthOf } from '../shared/cidr.ts';
import { cancelCreatedVSwitch, findOrCreateVSwitch, hasAskedForVSwitch } from './created.ts';
import { dropDefaultRanges, keepDefaultRange } from './default-range.ts';
import { reportHostsOutsideRange } from './outside-range.ts';
import { vSwitchIDOf } from './read.ts';
import { assertSameAccount, noteLogin } from './same-account.ts';
import { assertUsable } from './usable.ts';

type ClusterPass = Pass<HetznerCluster>;
type VSwitchSpec = NonNullable<HetznerCluster['spec']['vSwitch']>;
type VSwitchStatus = NonNullable<NonNullable<HetznerCluster['status']>['vSwitch']>;

/** Finds or creates the vSwitch, fills `status.vSwitch` and keeps the default range. */
export async function reconcileVSwitch(pass: ClusterPass, accounts: Accounts): Promise<void> {
  const { vSwitch: spec, hetznerSecretRef } = pass.object.spec;
  if (!spec) return;
  const robot = await accounts.robot(pass, hetznerSecretRef);
  const id = spec.id ?? (await findOrCreateVSwitch(pass, robot, Number(spec.vlanID)));
  const vSwitch = await readVSwitch(pass, robot, id);
  if (vSwitch) await pass.update((draft) => noteLogin(draft, robot));
  else assertSameAccount(pass.object, robot);
  const status = statusOf(spec, assertUsable(vSwitch, id));
  await keepDefaultRange(pass, id, status.ipRange);
  pass.status.vSwitch = status;
  reportHostsOutsideRange(pass, status);
}

/** Call it once the cluster's hosts are released. Credentials are needed only if a vSwitch was asked for. */
export async function deleteVSwitch(pass: ClusterPass, accounts: Accounts): Promise<void> {
  if (hasAskedForVSwitch(pass.object) && !isRequested(pass.object, ABANDON_ANNOTATION)) {
    await cancelCreatedVSwitch(pass, await accounts.robot(pass, pass.object.spec.hetznerSecretRef));
  }
  const id = vSwitchIDOf(pass.object);
  if (id) await dropDefaultRanges(pass, id);
}

/** A new cluster's vSwitch is about to be coupled to its network: look for that, less often as time passes. */
function readVSwitch(pass: ClusterPass, robot: RobotAccount, id: number): Promise<VSwitch | undefined> {
  const { metadata, spec, status } = pass.object;
  if (!spec.hcloudNetwork?.enabled || status?.vSwitch?.cloudRange) return robot.vSwitch(id).get(pass, id);
  const pollMs = Math.max((Date.now() - Date.parse(metadata.creationTimestamp)) / 2, 1000);
  pass.retryAfter(Math.min(2 * pollMs, 3_600_000));
  return robot.vSwitch(id).get(pass, id, { pollMs });
}

export function statusOf(spec: VSwitchSpec, { id, vlan, cloud_network }: VSwitch): VSwitchStatus & { ipRange: string } {
  if (spec.vlanID !== undefined && spec.vlanID !== vlan) {
    const cure = 'change it in Robot, or create the cluster again with that vlanID';
    throw new Stalled(
      'VLANMismatch',
      `spec.vSwitch.vlanID is ${spec.vlanID}, but vSwitch ${id} is on ${vlan}: ${cure}`,
    );
  }
  const [cloudRange] = cloud_network.map(({ ip, mask }) => `${ip}/${mask}`);
  const ipRange = spec.ipRange ?? cloudRange;
  if (!ipRange) {
    const message = `vSwitch ${id} is coupled to no cloud network that would give a range: set spec.vSwitch.ipRange`;
    throw new Stalled('VSwitchRangeInvalid', message);
  }
  if (prefixLengthOf(ipRange) > 30) {
    throw new Stalled('VSwitchRangeInvalid', `spec.vSwitch.ipRange ${ipRange} has no room: make it a /30 or larger`);
  }
  const onLinkRange = spec.onLinkRange ?? ipRange;
  if (!contains(onLinkRange, ipRange)) {
    throw new Stalled('VSwitchRangeInvalid', `spec.vSwitch.onLinkRange must contain the coupled range ${ipRange}`);
  }
  return { id, vlanID: vlan, ipRange, onLinkRange, ...(cloudRange && { cloudRange }) };
}
