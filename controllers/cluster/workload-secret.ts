import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { hasCode, KubeError } from '../../operator/client.ts';
import type { Controller } from '../../operator/controller.ts';
import { Secret } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Store } from '../../operator/store.ts';
import { readCredentials } from '../shared/accounts.ts';
import { waitForClusterName } from '../shared/owners.ts';
import { optionalValue } from '../shared/secrets.ts';
import type { Services } from '../shared/services.ts';
import type { ClusterPass } from './context.ts';

const CONDITION = 'TargetClusterSecretReady';
const NAMESPACE = 'kube-system';
/** The Secret that Hetzner's cloud controller and CSI driver read by default. */
const STANDARD_NAME = 'hcloud';
/** Nodes stay uninitialised until the Secret is there, so it has to follow the first API server closely. */
const UNREACHABLE_RETRY_MS = 10_000;

type Values = Record<string, string>;

/** Copies the credentials into the workload cluster. It runs apart, so that a silent cluster holds up nothing. */
export function workloadSecretController(services: Services): Controller<HetznerCluster> {
  return {
    name: 'workloadsecret',
    resource: HetznerCluster,
    summary: CONDITION,
    concurrency: Number.POSITIVE_INFINITY,
    reconcile: (pass) => reconcile(pass, services),
  };
}

/** By Secret name. */
function workloadSecretsOf({ spec, status }: HetznerCluster, source: Secret): Map<string, Values> {
  const { name, key } = spec.hetznerSecretRef;
  const keys = [key.hcloudToken, key.hetznerRobotUser, key.hetznerRobotPassword];
  const [token, user, password] = keys.map((each) => optionalValue(source, each));
  const values: Values = {
    // Pods that refer to a key start only if it is there, so a missing value is copied as an empty one.
    ...Object.fromEntries(keys.filter(Boolean).map((each) => [each, optionalValue(source, each) ?? ''])),
    ...(spec.hcloudNetwork?.enabled && { network: String(status?.networkStatus?.id) }),
    'apiserver-host': spec.controlPlaneEndpoint?.host ?? '',
    'apiserver-port': String(spec.controlPlaneEndpoint?.port),
  };
  const standard = { token: token ?? '', 'robot-user': user ?? '', 'robot-password': password ?? '' };
  return new Map([
    [name, values],
    [STANDARD_NAME, { ...values, ...standard }],
  ]);
}

async function reconcile(pass: ClusterPass, { workloadClusters, settings }: Services): Promise<void> {
  const cluster = pass.object;
  if (cluster.spec.skipCreatingHetznerSecretInWorkloadCluster) {
    const message = 'skipCreatingHetznerSecretInWorkloadCluster is set';
    return pass.setCondition(CONDITION, { isTrue: true, reason: 'Disabled', message });
  }
  const workload = await workloadClusters.connect(pass, waitForClusterName(cluster));
  if (!cluster.status?.initialization?.provisioned) {
    throw new Waiting('WaitingForClusterInfrastructure', 'Waiting for the network and the endpoint');
  }
  const secrets = workloadSecretsOf(cluster, await readCredentials(pass, cluster.spec.hetznerSecretRef));
  try {
    for (const [name, values] of secrets) await write(pass, workload, name, values);
  } catch (error) {
    throw outcomeOf(error, settings.syncPeriodMs);
  }
  // A watch would repair a change sooner, and would fight without pause with any other tool that writes the Secret.
  pass.retryAfter(settings.syncPeriodMs);
}

function outcomeOf(error: unknown, syncPeriodMs: number): unknown {
  if (!(error instanceof KubeError) || hasCode(error, 409)) return error;
  // The API server's text may quote the Secret, so only the status is passed on.
  if ([401, 403, 422].includes(error.code)) {
    const cause = `The workload cluster answered ${error.code} ${error.reason} to a Secret in ${NAMESPACE}`;
    const cure = "check the kubeconfig's rights, and that the Secret is not immutable";
    return new Stalled('TargetSecretRefused', `${cause}: ${cure}`, syncPeriodMs);
  }
  const message = error.code === 0 ? error.message : `The workload cluster answered ${error.code}`;
  return new Waiting('WorkloadClusterUnreachable', message, Math.min(UNREACHABLE_RETRY_MS, syncPeriodMs));
}

/** Other keys stay. */
async function write(pass: ClusterPass, workload: Store, name: string, values: Values): Promise<void> {
  const data = Object.fromEntries(
    Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]),
  );
  const metadata = { namespace: NAMESPACE, name };
  const present = await workload.client.get(Secret, metadata);
  const written = present
    ? await workload.update(Secret, present, (draft) => Object.assign(draft, { data: { ...draft.data, ...data } }))
    : await workload.create(Secret, { metadata, data });
  if (written !== present)
    pass.event('TargetSecretWritten', `Wrote Secret ${NAMESPACE}/${name} in the workload cluster`);
}
