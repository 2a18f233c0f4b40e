import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, finalizersOf, isRequested } from '../../api/names.ts';
import type { WaitReason } from '../../api/reasons/all.ts';
import { clusterOf, machineOf, waitForOwners } from '../../domain/clusters/owners.ts';
import { outdatedHostStateOf } from '../../domain/hosts/claims.ts';
import { faultOf } from '../../domain/hosts/faults.ts';
import { LOCATION_LABEL } from '../../domain/hosts/labels.ts';
import { POOL_READS } from '../../domain/hosts/pools.ts';
import { hostStateOf, isUnderRepair, provisioningStateOf } from '../../domain/hosts/state.ts';
import { machineAddressesOf } from '../../domain/nodes/addresses.ts';
import { reportKubeletVersion, VERSION_CONDITION } from '../../domain/nodes/kubelet-version.ts';
import { nodeNameOf, providerIDOf } from '../../domain/nodes/names.ts';
import { askForReplacement, BRAKE_READS } from '../../domain/nodes/replacement.ts';
import type { Services } from '../../domain/services.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Controller } from '../../operator/controller.ts';
import { type Reason, Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { completeHostSpec, holdHost } from './claim.ts';
import { heldHost } from './held-host.ts';
import { spareFromRemediation } from './repair.ts';

type MachineScope = Scope<HetznerBareMetalMachine>;

export function bareMetalMachineController(services: Services): Controller<HetznerBareMetalMachine> {
  return {
    name: 'hetznerbaremetalmachine',
    resource: HetznerBareMetalMachine,
    reads: [HetznerBareMetalHost, HetznerCluster, ...BRAKE_READS, ...POOL_READS],
    conditions: ['HostAssociated', 'HostReady', VERSION_CONDITION],
    finalizers: finalizersOf(HetznerBareMetalMachine),
    concurrency: services.settings.concurrency.bareMetalMachine,
    reconcile: (scope) => reconcile(scope, services),
    finalize,
  };
}

async function reconcile(scope: MachineScope, { accounts, settings }: Services): Promise<void> {
  if (!scope.status.phase) setPhase(scope, 'Pending');
  reportKubeletVersion(scope, machineOf(scope));
  const host = await scope.step('HostAssociated', () => holdHost(scope, accounts));
  await scope.addFinalizer();
  await completeHostSpec(scope, host);
  await spareFromRemediation(scope, host, settings.rebootTimeoutMs);
  const ready = conditionOf(host, 'Ready');
  scope.setCondition(
    'HostReady',
    ready && { isTrue: ready.status === 'True', reason: (ready.reason ?? '') as Reason, message: ready.message },
  );

  // Checked before the host's errors: the node is running, so an error in outdated host state must not get it replaced.
  const outdated = outdatedHostStateOf(scope, host, scope.object);
  if (outdated) throw outdated;
  if (provisioningStateOf(host) === 'provisioned') await reportNode(scope, host);
  else setPhase(scope, 'Provisioning');
  // An error during a repair does not replace the Machine, which may have data on the host. The user decides.
  const fault =
    (isUnderRepair(host) ? undefined : faultOf(host)) ??
    (host.spec.maintenanceMode ? new Stalled('MaintenanceMode', 'It is in maintenance') : undefined);
  if (fault) {
    const machine = machineOf(scope);
    const held = machine
      ? await askForReplacement(scope, machine, `Host ${host.metadata.name} reports ${fault.reason}`)
      : '';
    throw new Stalled(
      fault.reason,
      `Host ${host.metadata.name} cannot run this machine, so delete the Machine. ${fault.message}${held}`,
    );
  }
  if (provisioningStateOf(host) !== 'provisioned' || isUnderRepair(host)) throw waitingFor(scope, host);
}

async function reportNode(scope: MachineScope, host: HetznerBareMetalHost): Promise<void> {
  const { serverID } = host.spec;
  if (!scope.object.spec.providerID) {
    const providerID = providerIDOf(scope.object, waitForOwners(scope).hetznerCluster, serverID);
    await scope.update(({ spec }) => (spec.providerID = providerID));
  }
  scope.status.addresses = machineAddressesOf(hostStateOf(host), nodeNameOf(scope.object, clusterOf(scope), serverID));
  scope.status.failureDomain = host.metadata.labels?.[LOCATION_LABEL] || undefined;
  scope.status.ready = true;
  scope.status.initialization = { provisioned: true };
  setPhase(scope, 'Running');
}

/** The host sees the deletion, cleans up and frees itself. */
async function finalize(scope: MachineScope): Promise<void> {
  setPhase(scope, 'Deleting');
  const host = heldHost(scope);
  if (!host) return;
  const remedy = isRequested(scope.object, ABANDON_ANNOTATION)
    ? ''
    : `. To skip the clean-up, annotate the machine with ${ABANDON_ANNOTATION}=true`;
  throw new Waiting('Deprovisioning', `${waitingFor(scope, host).message}${remedy}`);
}

function waitingFor(scope: MachineScope, host: HetznerBareMetalHost): Waiting {
  scope.isStalledByAnother = conditionOf(host, 'Stalled') !== undefined;
  const ready = conditionOf(host, 'Ready');
  const { reason = 'WaitingForHost', message } = ready?.status === 'False' ? ready : {};
  // The machine repeats its host's reason, but leaves the Warning for a stall to the host.
  return new Waiting(
    reason as WaitReason,
    `Host ${host.metadata.name} is ${provisioningStateOf(host) || 'claimed'}${message ? `: ${message}` : ''}`,
  );
}

function setPhase({ status, clock }: MachineScope, phase: string): void {
  if (status.phase !== phase) Object.assign(status, { phase, lastUpdated: clock.stampInSeconds() });
}
