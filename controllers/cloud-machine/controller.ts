import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import type { Controller } from '../../operator/controller.ts';
import type { Pass } from '../../operator/pass.ts';
import { deprecationNotice, reportDeprecation, TYPE_CONDITION } from '../shared/cloud-deprecation.ts';
import { waitForBootstrapSecret, waitForOwners } from '../shared/owners.ts';
import { noteToken } from '../shared/same-project.ts';
import type { Services } from '../shared/services.ts';
import { waitForBoot } from './boot.ts';
import { openCloud } from './context.ts';
import { createServer } from './create.ts';
import { finalize } from './delete.ts';
import { attachToNetwork, syncLabels } from './drift.ts';
import { noteCreateAction } from './failed-create.ts';
import { existingServer } from './lookup.ts';
import { wantedSshKeys } from './plan.ts';
import { reportServer } from './status.ts';

export function cloudMachineController(services: Services): Controller<HCloudMachine> {
  return {
    name: 'hcloudmachine',
    resource: HCloudMachine,
    reads: [Machine, Cluster, HetznerCluster],
    conditions: [TYPE_CONDITION],
    finalizers: finalizersOf(HCloudMachine),
    concurrency: services.settings.concurrency.cloudMachine,
    quietStartMs: 10_000,
    reconcile: (pass) => reconcile(pass, services),
    finalize: (pass) => finalize(pass, services),
  };
}

async function reconcile(pass: Pass<HCloudMachine>, services: Services): Promise<void> {
  const owners = waitForOwners(pass);
  const { machine, hetznerCluster: cluster } = owners;
  // A machine that cannot be built yet asks Hetzner nothing.
  if (!pass.object.spec.providerID) waitForBootstrapSecret(owners);
  const context = await openCloud(pass, cluster, services);

  const server = (await existingServer(context, machine)) ?? (await createServer(context, owners));
  await pass.addFinalizer();
  pass.updateAtEnd((draft) => {
    draft.spec.providerID = `hcloud://${server.id}`;
    noteToken(draft, context.project);
    noteCreateAction(context, draft);
  });
  pass.status.sshKeys ??= await wantedSshKeys(context);
  reportServer(context, server);
  await waitForBoot(context, owners, server);
  reportDeprecation(pass, deprecationNotice([server.server_type], [server.location.name]));
  reportServer(context, await attachToNetwork(context, await syncLabels(context, machine, server)));
}
