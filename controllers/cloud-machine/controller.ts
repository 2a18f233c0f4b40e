import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import { noteToken } from '../../domain/accounts/same-project.ts';
import { deprecationNotice, reportDeprecation, TYPE_CONDITION } from '../../domain/catalogue/deprecation.ts';
import { waitForBootstrapSecret, waitForOwners } from '../../domain/clusters/owners.ts';
import { SSH_CONDITION } from '../../domain/install/rescue-session.ts';
import { reportKubeletVersion, VERSION_CONDITION } from '../../domain/nodes/kubelet-version.ts';
import { BRAKE_READS } from '../../domain/nodes/replacement.ts';
import type { Services } from '../../domain/services.ts';
import type { Controller } from '../../operator/controller.ts';
import type { Scope } from '../../operator/scope.ts';
import { waitForBoot } from './boot.ts';
import { openCloud } from './context.ts';
import { createServer } from './create.ts';
import { finalize } from './delete.ts';
import { attachToNetwork, syncLabels } from './drift.ts';
import { noteCreateAction } from './failed-create.ts';
import { existingServer } from './lookup.ts';
import { wantedSshKeys } from './ssh-keys.ts';
import { reportServer } from './status.ts';

export function cloudMachineController(services: Services): Controller<HCloudMachine> {
  return {
    name: 'hcloudmachine',
    resource: HCloudMachine,
    reads: [Cluster, HetznerCluster, ...BRAKE_READS],
    conditions: [TYPE_CONDITION, VERSION_CONDITION, SSH_CONDITION],
    finalizers: finalizersOf(HCloudMachine),
    concurrency: services.settings.concurrency.cloudMachine,
    quietStartMs: 10_000,
    reconcile: (scope) => reconcile(scope, services),
    finalize: (scope) => finalize(scope, services),
  };
}

async function reconcile(scope: Scope<HCloudMachine>, services: Services): Promise<void> {
  const owners = waitForOwners(scope);
  const { machine, hetznerCluster: cluster } = owners;
  reportKubeletVersion(scope, machine);
  // A machine that cannot be built yet asks Hetzner nothing.
  if (!scope.object.spec.providerID) waitForBootstrapSecret(owners);
  const context = await openCloud(scope, cluster, services);

  const server = (await existingServer(context, machine)) ?? (await createServer(context, owners));
  await scope.addFinalizer();
  scope.updateAtEnd((draft) => {
    draft.spec.providerID = `hcloud://${server.id}`;
    noteToken(draft, context.project);
    noteCreateAction(context, draft);
  });
  scope.status.sshKeys ??= await wantedSshKeys(context);
  reportServer(context, server);
  // Before the boot: a server with no public address cannot even be powered on until it is in the network.
  const attached = await attachToNetwork(context, server);
  await waitForBoot(context, owners, attached);
  reportDeprecation(scope, deprecationNotice([server.server_type], [server.location.name]));
  reportServer(context, await syncLabels(context, machine, attached));
}
