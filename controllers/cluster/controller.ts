import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import type { Controller } from '../../operator/controller.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { type Accounts, readCredentials } from '../shared/accounts.ts';
import { clusterOf } from '../shared/owners.ts';
import type { Services } from '../shared/services.ts';
import { deleteVSwitch, reconcileVSwitch, VSWITCH_READS } from '../vswitch/cluster.ts';
import { DEPENDANT_KINDS, waitForDependants } from './dependants.ts';

export function clusterController(services: Services): Controller<HetznerCluster> {
  return {
    name: 'hetznercluster',
    resource: HetznerCluster,
    reads: [...DEPENDANT_KINDS, ...VSWITCH_READS],
    conditions: ['VSwitchReady', 'ControlPlaneEndpointSet'],
    finalizers: finalizersOf(HetznerCluster),
    concurrency: services.settings.concurrency.cluster,
    reconcile: (pass) => reconcile(pass, services.accounts),
    async finalize(pass) {
      waitForDependants(pass);
      await deleteVSwitch(pass, services.accounts);
    },
  };
}

async function reconcile(pass: Pass<HetznerCluster>, accounts: Accounts): Promise<void> {
  if (!clusterOf(pass)) throw new Waiting('WaitingForCluster', 'Waiting for a Cluster to own it');
  await pass.addFinalizer();
  await readCredentials(pass, pass.object.spec.hetznerSecretRef);
  pass.status.failureDomains = pass.object.spec.controlPlaneRegions.map((name) => ({ name, controlPlane: true }));
  if (pass.object.spec.vSwitch) await pass.step('VSwitchReady', () => reconcileVSwitch(pass, accounts));
  await pass.step('ControlPlaneEndpointSet', () => checkEndpoint(pass.object));
  pass.status.ready = true;
  pass.status.initialization = { provisioned: true };
}

function checkEndpoint({ spec }: HetznerCluster): void {
  if (spec.controlPlaneEndpoint?.host && spec.controlPlaneEndpoint.port) return;
  const cure = 'set its host and port, or enable controlPlaneLoadBalancer';
  throw new Stalled('ControlPlaneEndpointNotSet', `spec.controlPlaneEndpoint is incomplete: ${cure}`);
}
