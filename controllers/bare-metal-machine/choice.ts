import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { RELEASE_ANNOTATION } from '../../api/names.ts';
import type { Accounts } from '../../domain/accounts/accounts.ts';
import { waitForOwners } from '../../domain/clusters/owners.ts';
import {
  architectureMismatchOf,
  bestOf,
  type Candidate,
  isSelected,
  isWorthWaitingFor,
  obstacleTo,
  UNLISTED,
  UNSELECTED,
  whyNoHost,
} from '../../domain/hosts/choice.ts';
import { claimantsOf } from '../../domain/hosts/claims.ts';
import { faultOf, isQuarantined } from '../../domain/hosts/faults.ts';
import { listedServerOf, locationOf } from '../../domain/hosts/listing.ts';
import { hostsDueTo, isBeyondHeldHosts, poolOf, servingCount, sizeOf } from '../../domain/hosts/pools.ts';
import { hostStateOf } from '../../domain/hosts/state.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import { EVERYTHING } from '../../operator/indexes.ts';
import { namesOf } from '../../operator/messages.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';

type MachineScope = Scope<HetznerBareMetalMachine>;

interface Survey {
  candidates: Candidate[];
  /** By host name. */
  obstacles: Map<string, string>;
  /** Errors from look-ups in Robot. One server that cannot be read must not keep the machine from the others. */
  failures: unknown[];
}

/** The host to claim, or why there is none. `intended` is the one that an earlier reconcile chose. */
export async function chooseHost(
  scope: MachineScope,
  accounts: Accounts,
  intended?: HetznerBareMetalHost,
): Promise<Candidate | Waiting> {
  const { candidates, obstacles, failures } = await surveyHosts(scope, accounts);
  const best = bestOf(candidates, scope.object, waitForOwners(scope).machine.spec.failureDomain);
  const earlier = candidates.find(({ host }) => host.metadata.uid === intended?.metadata.uid);
  const held = [earlier, best].find((candidate) => candidate && hostStateOf(candidate.host).heldFor);
  const choice = held ?? waitForHeldHost(scope, obstacles) ?? earlier ?? best;
  if (failures.length > 0 && (!choice || choice instanceof Waiting)) throw failures[0];
  return choice ?? new Waiting('NoAvailableHost', whyNoHost([...obstacles.values()]) + adviceOnSurge(scope));
}

/** Robot's listing is read only if there is a host to look up. */
async function surveyHosts(scope: MachineScope, accounts: Accounts): Promise<Survey> {
  const machine = scope.object;
  const { hetznerSecretRef } = waitForOwners(scope).hetznerCluster.spec;
  const hosts = scope.list(HetznerBareMetalHost, EVERYTHING);
  const unclaimed = hosts.filter((host) => !host.spec.consumerRef && isSelected(host, machine));
  const rivals = claimantsOf(scope, unclaimed).filter(({ metadata }) => metadata.uid !== machine.metadata.uid);
  const survey: Survey = { candidates: [], obstacles: new Map(), failures: [] };
  let robot: RobotAccount | undefined;
  for (const host of hosts) {
    const obstacle = isSelected(host, machine) ? obstacleTo(host, machine, rivals) : UNSELECTED;
    if (obstacle) {
      survey.obstacles.set(host.metadata.name, obstacle);
      continue;
    }
    robot ??= await accounts.robot(scope, hetznerSecretRef);
    await listedServerOf(scope, robot, host).then(
      (server) => {
        const mismatch = server && architectureMismatchOf(host, machine, server.product);
        if (server && !mismatch) survey.candidates.push({ host, server });
        else survey.obstacles.set(host.metadata.name, mismatch ?? UNLISTED);
      },
      (error: unknown) => survey.failures.push(error),
    );
  }
  return survey;
}

function waitForHeldHost(scope: MachineScope, obstacles: Map<string, string>): Waiting | undefined {
  const pool = poolOf(scope.object);
  if (!pool) return undefined;
  const names = hostsDueTo(scope, pool)
    .filter((host) => isWorthWaitingFor(host, scope.object))
    .map((host) => {
      const { name } = host.metadata;
      if (isQuarantined(host)) return `${name} (quarantined with ${faultOf(host)?.reason})`;
      return obstacles.get(name) === UNLISTED ? `${name} (${UNLISTED})` : name;
    });
  if (names.length === 0 || isBeyondHeldHosts(scope, scope.object, pool, names.length)) return undefined;
  const remedy = `To take a spare, which lacks its data, annotate the held host with ${RELEASE_ANNOTATION}=true`;
  return new Waiting('WaitingForHeldHost', `Waiting for a host of ${pool} to be free: ${namesOf(names)}. ${remedy}`);
}

function adviceOnSurge(scope: MachineScope): string {
  const pool = poolOf(scope.object);
  const size = pool && sizeOf(scope, pool);
  if (!size || servingCount(scope, pool) < size.replicas) return '';
  return `. The rollout of ${pool} makes this machine before it removes an old one, which takes a spare host: add one, or set maxSurge to 0`;
}

/** Warns if the chosen host is outside the machine's failure domain, or if `reuseHost` can have no effect. */
export function warnOfDrawbacks(scope: MachineScope, { host, server }: Candidate): void {
  const { failureDomain } = waitForOwners(scope).machine.spec;
  if (failureDomain && failureDomain !== locationOf(server)) {
    const cause = hostStateOf(host).heldFor ? 'It was held for this pool' : 'No host that suits as well is free there';
    scope.warn(
      'FailureDomainNotHonoured',
      `Host ${host.metadata.name} is in ${locationOf(server)}, not in ${failureDomain}. ${cause}`,
    );
  }
  if (scope.object.spec.reuseHost && !poolOf(scope.object)) {
    scope.warn(
      'FieldOverridden',
      'spec.reuseHost has no effect, since the machine is in no MachineDeployment or control plane',
    );
  }
}
