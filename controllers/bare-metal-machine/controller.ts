import { Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import {
  ABANDON_ANNOTATION,
  finalizersOf,
  HROBOT_PROVIDER_ID_ANNOTATION,
  isRequested,
  isSwitchedOn,
} from '../../api/names.ts';
import { conditionOf, timestamp } from '../../operator/conditions.ts';
import type { Controller } from '../../operator/controller.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { faultOf } from '../host/faults.ts';
import { outdatedRecordOf } from '../host/outdated-record.ts';
import { recordOf, stateOf } from '../host/record.ts';
import { hostOf, nodeNameOf } from '../shared/node-name.ts';
import { clusterOf, machineOf, waitForOwners } from '../shared/owners.ts';
import { askForReplacement } from '../shared/replacement.ts';
import type { Services } from '../shared/services.ts';
import { machineAddressesOf } from './addresses.ts';
import { completeOrder, holdHost } from './claim.ts';

type MachinePass = Pass<HetznerBareMetalMachine>;

export function bareMetalMachineController({ settings }: Services): Controller<HetznerBareMetalMachine> {
  return {
    name: 'hetznerbaremetalmachine',
    resource: HetznerBareMetalMachine,
    reads: [HetznerBareMetalHost, HetznerCluster, Machine],
    conditions: ['HostAssociated', 'HostReady'],
    finalizers: finalizersOf(HetznerBareMetalMachine),
    concurrency: settings.concurrency.bareMetalMachine,
    reconcile,
    finalize,
  };
}

async function reconcile(pass: MachinePass): Promise<void> {
  if (!pass.status.phase) setPhase(pass, 'Pending');
  const host = await pass.step('HostAssociated', () => holdHost(pass));
  await pass.addFinalizer();
  await completeOrder(pass, host);
  const ready = conditionOf(host, 'Ready');
  pass.setCondition(
    'HostReady',
    ready && { isTrue: ready.status === 'True', reason: ready.reason ?? '', message: ready.message },
  );

  // The node runs, so no fault in an old record may have it replaced.
  const outdated = outdatedRecordOf(pass, host, pass.object);
  if (outdated) throw outdated;
  if (stateOf(host) === 'provisioned') await reportNode(pass, host);
  else setPhase(pass, 'Provisioning');
  const fault =
    faultOf(host) ?? (host.spec.maintenanceMode ? new Stalled('MaintenanceMode', 'It is in maintenance') : undefined);
  if (fault) {
    const machine = machineOf(pass);
    if (machine) await askForReplacement(pass, machine, `Host ${host.metadata.name} reports ${fault.reason}`);
    throw new Stalled(
      fault.reason,
      `Host ${host.metadata.name} cannot serve it, so delete the Machine. ${fault.message}`,
    );
  }
  if (stateOf(host) !== 'provisioned') throw waitingFor(host);
}

async function reportNode(pass: MachinePass, host: HetznerBareMetalHost): Promise<void> {
  const { serverID } = host.spec;
  if (!pass.object.spec.providerID) {
    const prefix = isSwitchedOn(waitForOwners(pass).hetznerCluster, HROBOT_PROVIDER_ID_ANNOTATION)
      ? 'hrobot://'
      : 'hcloud://bm-';
    await pass.update(({ spec }) => (spec.providerID = `${prefix}${serverID}`));
  }
  pass.status.addresses = machineAddressesOf(recordOf(host), nodeNameOf(pass.object, clusterOf(pass), serverID));
  pass.status.ready = true;
  pass.status.initialization = { provisioned: true };
  setPhase(pass, 'Running');
}

/** The host sees the deletion, cleans up and frees itself. */
async function finalize(pass: MachinePass): Promise<void> {
  setPhase(pass, 'Deleting');
  const host = hostOf(pass, pass.object);
  if (!host) return;
  const cure = isRequested(pass.object, ABANDON_ANNOTATION)
    ? ''
    : `. To skip the clean-up, annotate the machine with ${ABANDON_ANNOTATION}`;
  throw new Waiting('Deprovisioning', `${waitingFor(host).message}${cure}`);
}

function waitingFor(host: HetznerBareMetalHost): Waiting {
  const ready = conditionOf(host, 'Ready');
  const { reason = 'WaitingForHost', message } = ready?.status === 'False' ? ready : {};
  return new Waiting(
    reason,
    `Host ${host.metadata.name} is ${stateOf(host) || 'claimed'}${message ? `: ${message}` : ''}`,
  );
}

function setPhase({ status }: MachinePass, phase: string): void {
  if (status.phase !== phase) Object.assign(status, { phase, lastUpdated: timestamp() });
}
