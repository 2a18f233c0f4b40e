import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import type { Controller } from '../../operator/controller.ts';
import type { Pass } from '../../operator/pass.ts';
import { waitForBootstrapSecret, waitForOwners } from '../shared/owners.ts';
import { noteToken } from '../shared/same-project.ts';
import type { Services } from '../shared/services.ts';
import { waitForBoot } from './boot.ts';
import { createServer } from './create.ts';
import { finalize } from './delete.ts';
import { attachToNetwork, syncLabels } from './drift.ts';
import { existingServer } from './lookup.ts';
import { planServer, wantedSshKeys } from './plan.ts';
import { reportServer } from './status.ts';

export function cloudMachineController(services: Services): Controller<HCloudMachine> {
  return {
    name: 'hcloudmachine',
    resource: HCloudMachine,
    reads: [Machine, Cluster, HetznerCluster],
    finalizers: finalizersOf(HCloudMachine),
    concurrency: services.settings.concurrency.cloudMachine,
    quietStartMs: 10_000,
    reconcile: (pass) => reconcile(pass, services),
    finalize: (pass) => finalize(pass, services),
  };
}

async function reconcile(pass: Pass<HCloudMachine>, { accounts, settings }: Services): Promise<void> {
  const owners = waitForOwners(pass);
  const { machine, hetznerCluster: cluster } = owners;
  // A machine that cannot be built yet asks Hetzner nothing.
  if (!pass.object.spec.providerID) waitForBootstrapSecret(owners);
  const context = { pass, cluster, settings, project: await accounts.cloud(pass, cluster.spec.hetznerSecretRef) };

  const server =
    (await existingServer(context, machine)) ?? (await createServer(context, await planServer(context, owners)));
  await pass.addFinalizer();
  pass.updateAtEnd((draft) => {
    draft.spec.providerID = `hcloud://${server.id}`;
    noteToken(draft, context.project);
  });
  pass.status.sshKeys ??= await wantedSshKeys(context);
  reportServer(context, server);
  await waitForBoot(context, owners, server);
  reportServer(context, await attachToNetwork(context, await syncLabels(context, machine, server)));
}
