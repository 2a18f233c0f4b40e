import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { readCredentials } from '../../domain/accounts/accounts.ts';
import { optionalValue, readProtectedSecret } from '../../domain/accounts/secrets.ts';
import { namesOf } from '../../operator/messages.ts';
import { Secret } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { secretText } from '../../operator/secrets.ts';
import type { Store } from '../../operator/store.ts';

// What is copied into the workload cluster, and what must not be there.

export const NAMESPACE = 'kube-system';

/** The Secret that Hetzner's cloud controller and CSI driver read by default. */
const STANDARD_NAME = 'hcloud';

export type Values = Record<string, string>;

export interface Copy {
  name: string;
  values: Values;
  present?: Secret;
}

/** By Secret name. A Secret of `workloadSecretRef` is copied whole, and may have the standard keys already. */
export function workloadSecretsOf({ spec, status }: HetznerCluster, source: Secret): Map<string, Values> {
  const { key } = spec.hetznerSecretRef;
  const keys = [key.hcloudToken, key.hetznerRobotUser, key.hetznerRobotPassword].filter(Boolean);
  const ownKeys = spec.workloadSecretRef ? Object.keys(source.data ?? {}) : [];
  const values: Values = {
    ...(spec.hcloudNetwork?.enabled && { network: String(status?.networkStatus?.id) }),
    'apiserver-host': spec.controlPlaneEndpoint?.host ?? '',
    'apiserver-port': String(spec.controlPlaneEndpoint?.port),
    // Pods that refer to a key start only if it is there, so a missing value is copied as an empty one.
    ...Object.fromEntries([...keys, ...ownKeys].map((each) => [each, optionalValue(source, each) ?? ''])),
  };
  const standard = {
    token: values[key.hcloudToken] || (values.token ?? ''),
    'robot-user': values[key.hetznerRobotUser] || (values['robot-user'] ?? ''),
    'robot-password': values[key.hetznerRobotPassword] || (values['robot-password'] ?? ''),
  };
  return new Map([
    [source.metadata.name, values],
    [STANDARD_NAME, { ...values, ...standard }],
  ]);
}

/** Undefined if nothing is to be copied. */
export async function readSource(scope: Scope<HetznerCluster>): Promise<Secret | undefined> {
  const { hetznerSecretRef, workloadSecretRef, cloudProvider } = scope.object.spec;
  const isBuiltin = cloudProvider?.mode === 'Builtin';
  const own = await readCredentials(scope, hetznerSecretRef);
  if (!workloadSecretRef) return isBuiltin ? undefined : own;
  const source = await readProtectedSecret(scope, workloadSecretRef.name, 'workloadSecretRef.name');
  const { hcloudToken, hetznerRobotPassword } = hetznerSecretRef.key;
  const secrets = [hcloudToken, hetznerRobotPassword].flatMap((key) => optionalValue(own, key) ?? []);
  const holdsOurs = Object.keys(source.data ?? {}).some((key) =>
    secrets.some((secret) => secretText(source, key)?.includes(secret)),
  );
  if (!isBuiltin || !holdsOurs) return source;
  const cause = `Secret ${workloadSecretRef.name} holds the operator's own credentials, which Builtin never copies`;
  throw new Stalled('WorkloadSecretInvalid', `${cause}: store a token of its own there`);
}

/** Copies from before are reported and not deleted, since a CSI driver may use them. */
export async function assertNoEarlierCopy(
  { spec }: HetznerCluster,
  workload: Store,
  written: string[],
  retryMs: number,
): Promise<void> {
  const { name: ownName, key } = spec.hetznerSecretRef;
  const credentialKeys = [key.hcloudToken, key.hetznerRobotPassword, 'token', 'robot-password'];
  const left: string[] = [];
  for (const name of new Set([ownName, STANDARD_NAME].filter((each) => !written.includes(each)))) {
    const { data = {} } = (await workload.client.get(Secret, { namespace: NAMESPACE, name })) ?? {};
    // Only our copies, and CAPH's, name the API server.
    if ('apiserver-host' in data && credentialKeys.some((each) => data[each])) left.push(`${NAMESPACE}/${name}`);
  }
  if (left.length === 0) return;
  const cause = `The workload cluster still has the operator's credentials, in ${namesOf(left)}`;
  throw new Stalled('CredentialsLeftBehind', `${cause}: delete that once nothing uses it, and rotate them`, retryMs);
}
