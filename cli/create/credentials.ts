import { DEFAULT_ROBOT_KEYS } from '../../api/hetzner-cluster.ts';
import { optionalValue } from '../../domain/accounts/secrets.ts';
import type { RobotLogin } from '../../hetzner/robot/session.ts';
import { generateKeyPair } from '../../hetzner/ssh-keys.ts';
import type { KubeClient } from '../../operator/client.ts';
import { Secret } from '../../operator/objects.ts';

// The Secrets that the ClusterClass names. The namespace's other clusters use them too, so no value is ever replaced.

const CREDENTIALS = 'hetzner';
const SSH_KEY = 'robot-ssh';

export interface Credentials {
  token: string;
  /** For a message: what to change if Hetzner refuses the token, or the login. */
  sources: { token: string; login: string };
  /** Only for a cluster with dedicated servers. */
  login?: RobotLogin;
  /** Adds to the Secrets what they lack. */
  store(): Promise<void>;
}

function encoded(values: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.entries(values).map(([key, value]) => [key, Buffer.from(value).toString('base64')]));
}

/** From the environment, or else from the Secret. */
export async function readCredentials(
  client: KubeClient,
  namespace: string,
  needsRobot: boolean,
): Promise<Credentials> {
  const at = { namespace, name: CREDENTIALS };
  const secret = await client.get(Secret, at);
  const lacking: Record<string, string> = {};
  const valueOf = (key: string, variable: string, given: string | undefined): string => {
    const [stored, typed] = [secret && optionalValue(secret, key), given?.trim()];
    if (stored && typed && stored !== typed) {
      const remedy = `unset ${variable} to use that one, change the Secret's key ${key}, or choose another --namespace`;
      throw new Error(`Secret ${namespace}/${CREDENTIALS} has another value for ${variable}: ${remedy}`);
    }
    if (stored) return stored;
    if (!typed)
      throw new Error(`${variable} is not set, and Secret ${namespace}/${CREDENTIALS} has no ${key}: export it`);
    lacking[key] = typed;
    return typed;
  };
  const { hetznerRobotUser: userKey, hetznerRobotPassword: passwordKey } = DEFAULT_ROBOT_KEYS;
  const token = valueOf('hcloud', 'HCLOUD_TOKEN', process.env.HCLOUD_TOKEN);
  const login = needsRobot
    ? {
        user: valueOf(userKey, 'HETZNER_ROBOT_USER', process.env.HETZNER_ROBOT_USER),
        password: valueOf(passwordKey, 'HETZNER_ROBOT_PASSWORD', process.env.HETZNER_ROBOT_PASSWORD),
      }
    : undefined;
  const store = async (): Promise<void> => {
    const data = encoded(lacking);
    if (!secret) await client.create(Secret, { metadata: at, data });
    else if (Object.keys(data).length > 0) {
      await client.patch(Secret, at, { metadata: { resourceVersion: secret.metadata.resourceVersion }, data });
    }
    if (needsRobot) await storeSshKey(client, namespace);
  };
  const stored = `the Secret ${namespace}/${CREDENTIALS}`;
  const sources = {
    token: lacking.hcloud ? 'HCLOUD_TOKEN' : `the key hcloud of ${stored}`,
    login: lacking[passwordKey] ? 'HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD' : `the login in ${stored}`,
  };
  return { token, sources, login, store };
}

async function storeSshKey(client: KubeClient, namespace: string): Promise<void> {
  const metadata = { namespace, name: SSH_KEY };
  if (await client.get(Secret, metadata)) return;
  const pair = generateKeyPair();
  const values = { 'sshkey-name': 'capi-hetzner', 'ssh-publickey': pair.public, 'ssh-privatekey': pair.private };
  await client.create(Secret, { metadata, data: encoded(values) });
}
