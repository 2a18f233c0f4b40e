import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { ABANDON_ANNOTATION, KEEP_NODE_ANNOTATION } from '../../api/names.ts';
import { claimantsOf, namesHost, runsOn } from '../../domain/hosts/claims.ts';
import { diskStateOf } from '../../domain/hosts/lifecycle.ts';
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

/** Of two hosts for one server, the one that has begun to work on it keeps it, or else the older. Both go by what is stored. */
function assertNoRivalHost({ scope, spec }: HostScope): void {
  const rank = (host: HetznerBareMetalHost): string => {
    const state = hostStateOf(host);
    const isStarting = ['preparing', 'inspecting', 'erasing'].includes(provisioningStateOf(host));
    const hasBegun = !isStarting || rebootOf(state, scope.clock).method || diskStateOf(state) !== 'clean';
    return `${hasBegun ? 0 : 1} ${host.metadata.creationTimestamp} ${keyOf(host.metadata)}`;
  };
  const isRival = (other: HetznerBareMetalHost): boolean =>
    other.metadata.uid !== scope.object.metadata.uid && provisioningStateOf(other) !== '';
  const holder = scope
    .listAll(HetznerBareMetalHost, byServerID(spec.serverID), isRival)
    .find((other) => rank(other) < rank(scope.object));
  if (!holder) return;
  const remedy = `delete this one, annotated with ${ABANDON_ANNOTATION}=true if it is claimed`;
  throw new Stalled('DuplicateServer', `Host ${keyOf(holder.metadata)} uses server ${spec.serverID} too: ${remedy}`);
}

/** Throws if another machine's node runs on the server, as when the host was created again or restored from a backup. */
export function assertNoOtherNode(host: HostScope): void {
  const [other] = otherNodesOn(host);
  if (other) throw serverInUse(host, other);
}

/** Call before freeing the host's address and membership. Throws if the node of another machine still uses them. */
export function assertHostOfNoOtherNode(host: HostScope): void {
  const other = otherNodesOn(host).find((machine) => namesHost(machine, host.object));
  if (other) throw serverInUse(host, other);
}

export function otherNodesOn({ scope, machine }: HostScope): HetznerBareMetalMachine[] {
  return claimantsOf(scope, [scope.object]).filter(
    (one) => runsOn(one, scope.object) && one.metadata.uid !== machine?.metadata.uid && !one.metadata.deletionTimestamp,
  );
}

function serverInUse({ spec }: HostScope, { metadata }: HetznerBareMetalMachine): Stalled {
  const cause = `Server ${spec.serverID} runs the node of HetznerBareMetalMachine ${keyOf(metadata)}`;
  const remedy = `To give that machine this host, annotate the host with ${KEEP_NODE_ANNOTATION}=true; or delete the machine`;
  return new Stalled('ServerInUse', `${cause}, which does not hold this host. ${remedy}`);
}
