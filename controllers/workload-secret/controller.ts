import { MachineDeployment } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { waitForClusterName } from '../../domain/clusters/owners.ts';
import type { Services } from '../../domain/services.ts';
import { hasCode, KubeError } from '../../operator/client.ts';
import type { Controller } from '../../operator/controller.ts';
import { Secret } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { secretText } from '../../operator/secrets.ts';
import type { Store } from '../../operator/store.ts';
import { assertNoEarlierCopy, type Copy, NAMESPACE, readSource, type Values, workloadSecretsOf } from './contents.ts';
import { type Credential, credentialsOf } from './credentials.ts';
import { holdsRobotLogin, usesDedicatedServers, withholdRobotLogin } from './robot-login.ts';

const CONDITION = 'TargetClusterSecretReady';
/** Nodes stay uninitialised until the Secret is there, so it has to follow the first API server closely. */
const UNREACHABLE_RETRY_MS = 10_000;

/** Copies the credentials into the workload cluster. It runs apart, so that a silent cluster holds up nothing. */
export function workloadSecretController(services: Services): Controller<HetznerCluster> {
  return {
    name: 'workloadsecret',
    resource: HetznerCluster,
    reads: [HCloudMachine, HetznerBareMetalMachine, HetznerBareMetalHost, MachineDeployment],
    summary: CONDITION,
    concurrency: Number.POSITIVE_INFINITY,
    isStillInUse: isLiving,
    reconcile: (scope) => reconcile(scope, services),
  };
}

async function reconcile(scope: Scope<HetznerCluster>, services: Services): Promise<void> {
  const { workloadClusters, settings } = services;
  const cluster = scope.object;
  if (cluster.spec.skipCreatingHetznerSecretInWorkloadCluster) {
    const message = 'skipCreatingHetznerSecretInWorkloadCluster is set';
    return scope.setCondition(CONDITION, { isTrue: true, reason: 'Disabled', message });
  }
  const workload = await workloadClusters.connect(scope, waitForClusterName(cluster));
  if (!cluster.status?.initialization?.provisioned) {
    throw new Waiting('WaitingForClusterInfrastructure', 'Waiting for the network and the control plane endpoint');
  }
  const source = await readSource(scope);
  const secrets = source ? workloadSecretsOf(cluster, source) : new Map<string, Values>();
  const isOwn = source !== undefined && !cluster.spec.workloadSecretRef;
  try {
    const copies: Copy[] = [];
    for (const [name, values] of secrets) {
      copies.push({ name, values, present: await workload.client.get(Secret, { namespace: NAMESPACE, name }) });
    }
    const isCloudOnly = isOwn && !usesDedicatedServers(scope);
    const loginKept = isCloudOnly && withholdRobotLogin(scope, workload, copies, settings.syncPeriodMs);
    const failures = await withholdUnproven(isOwn ? credentialsOf(scope, services, !isCloudOnly) : [], copies);
    for (const copy of copies) await write(scope, workload, copy);
    if (isCloudOnly && !loginKept && copies.some((copy) => holdsRobotLogin(cluster, copy))) {
      const cause = 'Removed the Robot login from the workload cluster, which has no dedicated server';
      scope.warn('RobotLoginRemoved', `${cause}: change the password in Robot if you do not trust that cluster`);
    }
    if (failures.length > 0) throw withheld(scope, failures[0], settings.syncPeriodMs);
    if (loginKept) throw loginKept;
    if (!isOwn) await assertNoEarlierCopy(cluster, workload, [...secrets.keys()], settings.syncPeriodMs);
  } catch (error) {
    throw outcomeOf(error, settings.syncPeriodMs);
  }
  // A watch would repair a change sooner, and would fight without pause with any other tool that writes the Secret.
  scope.requeueAfter(settings.syncPeriodMs);
}

/** Before a credential replaces another in the workload cluster, it is verified. One that fails is not copied. */
async function withholdUnproven(credentials: Credential[], copies: Copy[]): Promise<unknown[]> {
  const failures: unknown[] = [];
  for (const credential of credentials) {
    const replaces = ({ values, present }: Copy): boolean =>
      credential.keys.some((key) => {
        const old = present && secretText(present, key);
        return key in values && old && old !== values[key];
      });
    if (!copies.some(replaces)) continue;
    await credential.prove().catch((error: unknown) => {
      failures.push(error);
      for (const { values } of copies) for (const key of credential.keys) delete values[key];
    });
  }
  return failures;
}

function withheld(scope: Scope<HetznerCluster>, failure: unknown, syncPeriodMs: number): unknown {
  const known = scope.explain(failure);
  if (!(known instanceof Stalled)) return failure;
  const wayOut = `delete its copies in ${NAMESPACE} to have them written as they are`;
  const message = `${known.message}. The workload cluster keeps the credential that it has; ${wayOut}`;
  return new Stalled('CredentialsNotCopied', message, syncPeriodMs);
}

function outcomeOf(error: unknown, syncPeriodMs: number): unknown {
  if (!(error instanceof KubeError) || hasCode(error, 409)) return error;
  // The API server's text may quote the Secret, so only the status is passed on.
  if ([401, 403, 422].includes(error.code)) {
    const cause = `The workload cluster answered ${error.code} ${error.reason} to a Secret in ${NAMESPACE}`;
    const remedy = "check the kubeconfig's rights, and that the Secret is not immutable";
    return new Stalled('TargetSecretRefused', `${cause}: ${remedy}`, syncPeriodMs);
  }
  const message = error.code === 0 ? error.message : `The workload cluster answered ${error.code}`;
  return new Waiting('WorkloadClusterUnreachable', message, Math.min(UNREACHABLE_RETRY_MS, syncPeriodMs));
}

/** Other keys stay. */
async function write(scope: Scope<HetznerCluster>, workload: Store, { name, values, present }: Copy): Promise<void> {
  const data = Object.fromEntries(
    Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]),
  );
  const metadata = { namespace: NAMESPACE, name };
  const written = present
    ? await workload.update(Secret, present, (draft) => Object.assign(draft, { data: { ...draft.data, ...data } }))
    : await workload.create(Secret, { metadata, data });
  if (written !== present)
    scope.event('TargetSecretWritten', `Wrote Secret ${NAMESPACE}/${name} in the workload cluster`);
}
