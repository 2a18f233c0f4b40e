import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HCloudRemediation } from '../../api/hcloud-remediation.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { isProjectOf } from '../../domain/accounts/same-project.ts';
import { hetznerClusterOf } from '../../domain/clusters/owners.ts';
import { isFinalRefusal, stallOf } from '../../domain/failures/cloud-refusals.ts';
import { hasBooted, isServerOf, serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import type { Services } from '../../domain/services.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { isRefusal, mayHaveActed } from '../../hetzner/errors.ts';
import type { Controller } from '../../operator/controller.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { remediationController } from './controller.ts';
import { type Progress, progressOf, writeProgress } from './progress.ts';
import type { Remediation } from './strategy.ts';

export function cloudRemediationController(services: Services): Controller<Remediation> {
  return remediationController({
    request: HCloudRemediation,
    machine: HCloudMachine,
    reads: [HetznerCluster],
    targetOf: (scope, machine, owner) => ({
      obstacle: hasBooted(machine.status, owner) ? undefined : 'The server has never come up',
      assertRightAccount: () => assertRightProject(scope, services, machine),
      reboot: (next) => reboot(scope, services, machine, next),
    }),
  });
}

async function open(
  scope: Scope<Remediation>,
  { accounts }: Services,
  machine: HCloudMachine,
): Promise<{ cluster: HetznerCluster; project: CloudProject }> {
  const cluster = hetznerClusterOf(scope, machine);
  if (!cluster) throw new Waiting('WaitingForCluster', 'Waiting for the HetznerCluster');
  return { cluster, project: await accounts.cloud(scope, cluster.spec.hetznerSecretRef) };
}

async function assertRightProject(
  scope: Scope<Remediation>,
  services: Services,
  machine: HCloudMachine,
): Promise<void> {
  const id = serverIDOf(machine);
  if (id === undefined) return;
  const { cluster, project } = await open(scope, services, machine);
  if ((await project.servers.get(scope, id)) || (await isProjectOf(project, cluster, machine))) return;
  const cause = `The token's project has neither server ${id} nor any other of the cluster's, so nothing is replaced`;
  const remedy = `store a token of the cluster's project in Secret ${cluster.spec.hetznerSecretRef.name} or, if the server is really gone, delete the Machine`;
  throw new Stalled('WrongProject', `${cause}: ${remedy}`, services.settings.syncPeriodMs);
}

async function reboot(
  scope: Scope<Remediation>,
  services: Services,
  machine: HCloudMachine,
  next: Progress,
): Promise<string | undefined> {
  const id = serverIDOf(machine);
  if (id === undefined) return 'The HCloudMachine has no usable provider ID';
  const { cluster, project } = await open(scope, services, machine);
  // A list may be minutes old, so it is no proof.
  const server = await project.servers.reread(id);
  if (!server) return 'The server is gone';
  if (!isServerOf(scope, cluster, machine, server)) return `Nothing proves that server ${id} is this machine's`;
  // Someone may have had a reason to switch it off.
  if (server.status === 'off') return `Server ${id} is off`;
  return send(scope, project, id, next);
}

/** The reboot is counted first, so one whose fate is unknown is never sent again. One that had no effect is taken back. */
async function send(
  scope: Scope<Remediation>,
  project: CloudProject,
  id: number,
  next: Progress,
): Promise<string | undefined> {
  const before = progressOf(scope.object);
  // A system that hangs ignores the polite request.
  const how = next.reboots === 1 ? 'reboot' : 'reset';
  project.budget.assertRoom('change');
  await scope.beforeOutsideWrite((draft) => writeProgress(draft, next));
  try {
    await project.servers.startReboot(id, how);
    scope.event('ServerRebooted', `Asked Hetzner to ${how} server ${id}`);
  } catch (error) {
    scope.warn('FailedRebootServer', (error as Error).message);
    if (mayHaveActed(error)) return undefined;
    await scope.update((draft) => writeProgress(draft, before));
    // It would be the same for every server, and for their replacements.
    if (isRefusal(error, 'token_readonly')) throw stallOf(`reboot server ${id}`, error);
    if (!isFinalRefusal(error)) throw error;
    return error.message;
  }
  return undefined;
}
