import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { ABANDON_ANNOTATION, KEEP_NODE_ANNOTATION } from '../../api/names.ts';
import { claimantsOf, namesHost, runsOn } from '../../domain/hosts/claims.ts';
import { rebootOf } from '../../domain/hosts/reboot-ladder.ts';
import { byServerID, hostStateOf, provisioningStateOf } from '../../domain/hosts/state.ts';
import { keyOf } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { HostScope } from './scope.ts';

/** Call before a reboot or a clean-up: throws if another host or machine here has the server. */
export function assertOnlyHostOfServer(host: HostScope): void {
  assertNoRivalHost(host);
  assertNoOtherNode(host);
}

/** Of two hosts for one server, the one that got there first keeps it. */
function assertNoRivalHost({ scope, spec }: HostScope): void {
  const rank = (host: HetznerBareMetalHost): string => {
    const state = hostStateOf(host);
    const hasBegun =
      !['preparing', 'inspecting'].includes(provisioningStateOf(host)) ||
      rebootOf(state, Date.now()).method ||
      state.isClean === false;
    return `${hasBegun ? 0 : 1} ${host.metadata.creationTimestamp} ${keyOf(host.metadata)}`;
  };
  const isRival = (other: HetznerBareMetalHost): boolean =>
    other.metadata.uid !== scope.object.metadata.uid && provisioningStateOf(other) !== '';
  const holder = scope
    .listAll(HetznerBareMetalHost, byServerID(spec.serverID), isRival)
    .find((other) => rank(other) < rank(scope.object));
  if (!holder) return;
  const remedy = `delete this one, annotated with ${ABANDON_ANNOTATION} if it is claimed`;
  throw new Stalled('DuplicateServer', `Host ${keyOf(holder.metadata)} uses server ${spec.serverID} too: ${remedy}`);
}

/** The host may have been created again, or be from a backup that is older than the machine which runs there now. */
export function assertNoOtherNode(host: HostScope): void {
  const [other] = otherNodesOn(host);
  if (other) throw serverInUse(host, other);
}

/** Call before freeing what the host holds, which that node would still be using. */
export function assertHostOfNoOtherNode(host: HostScope): void {
  const other = otherNodesOn(host).find((machine) => namesHost(machine, host.scope.object));
  if (other) throw serverInUse(host, other);
}

export function otherNodesOn({ scope, machine }: HostScope): HetznerBareMetalMachine[] {
  return claimantsOf(scope, [scope.object]).filter(
    (one) => runsOn(one, scope.object) && one.metadata.uid !== machine?.metadata.uid && !one.metadata.deletionTimestamp,
  );
}

function serverInUse({ spec }: HostScope, { metadata }: HetznerBareMetalMachine): Stalled {
  const cause = `Server ${spec.serverID} runs the node of HetznerBareMetalMachine ${keyOf(metadata)}`;
  const remedy = `To give that machine this host, annotate the host with ${KEEP_NODE_ANNOTATION}; or delete the machine`;
  return new Stalled('ServerInUse', `${cause}, which does not hold this host. ${remedy}`);
}
