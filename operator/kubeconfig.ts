import type { RequestOptions } from 'node:https';
import { createSecureContext, type SecureContext, type SecureContextOptions } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { parse, YAMLError } from 'yaml';
import type { Connection } from './client.ts';
import { WORKLOAD_LIMITS } from './limits.ts';

export class KubeconfigError extends Error {}

/** Made once, or each new connection would parse the certificates again. */
function secureContextOf(options: SecureContextOptions): SecureContext {
  try {
    return createSecureContext(options);
  } catch (error) {
    throw new KubeconfigError(`its client certificate or key is unusable (${(error as Error).message})`);
  }
}

async function authorizationOf(config: KubeConfig): Promise<string | undefined> {
  const options: { headers?: Record<string, string> } = {};
  // biome-ignore lint/complexity/useLiteralKeys: the public methods also read the CA's file and make an agent each time.
  await config['applyAuthorizationHeader'](options);
  return options.headers?.Authorization;
}

async function connectionOf(config: KubeConfig): Promise<Connection> {
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new KubeconfigError('its current-context is missing, or leads to no cluster');
  if (!/^https:\/\//i.test(cluster.server)) throw new KubeconfigError('its server must start with https://');
  if (cluster.proxyUrl) throw new KubeconfigError('it uses proxy-url: name a server that the operator can reach');
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const { ca, cert, key } = options;
  const user = config.getCurrentUser();
  const usesCertificateAlone = cert !== undefined && !user?.token && !user?.exec;
  return {
    server: cluster.server,
    tls: {
      secureContext: secureContextOf({ ca, cert, key }),
      servername: cluster.tlsServerName,
      rejectUnauthorized: !cluster.skipTLSVerify,
    },
    authorization: usesCertificateAlone ? undefined : () => authorizationOf(config),
  };
}

/** Our own way into the management cluster: `path`, else KUBECONFIG, ~/.kube/config or the pod's service account. */
export async function loadOwnKubeconfig(path?: string): Promise<Connection & { namespace: string }> {
  const config = new KubeConfig();
  try {
    if (path) config.loadFromFile(path);
    else config.loadFromDefault();
    const namespace = config.getContextObject(config.getCurrentContext())?.namespace ?? 'default';
    return { ...(await connectionOf(config)), namespace };
  } catch (error) {
    // A parser's further lines would quote the credentials.
    const [cause] = (error as Error).message.split('\n');
    throw new KubeconfigError(`No usable kubeconfig (${cause}): set KUBECONFIG or --kubeconfig`);
  }
}

/** Requests to a workload cluster come in bursts that are minutes apart, and an open connection takes about 100 KiB. */
const WORKLOAD_IDLE_MS = 2000;

const UNSAFE_FIELDS = [
  'exec',
  'auth-provider',
  'token-file',
  'tokenFile',
  'client-certificate',
  'client-key',
  'certificate-authority',
];

/** A kubeconfig from a Secret. Its author must not get to run programs or read files in our pod. */
export async function parseWorkloadKubeconfig(text: string): Promise<Connection> {
  const config = new KubeConfig();
  try {
    // Loading alone would read a token-file, so the fields are checked first.
    const checked = parse(
      text,
      (key, value) => {
        if (!value || !UNSAFE_FIELDS.includes(String(key))) return value;
        throw new KubeconfigError(`it uses ${String(key)}: embed the credentials as data or a token instead`);
      },
      { logLevel: 'error' },
    );
    config.loadFromString(JSON.stringify(checked));
  } catch (error) {
    if (error instanceof KubeconfigError) throw error;
    // A parser's message would quote the Secret.
    const line = error instanceof YAMLError && error.linePos?.[0].line;
    throw new KubeconfigError(line ? `line ${line} is not valid YAML` : 'it is not a valid kubeconfig');
  }
  return { ...(await connectionOf(config)), limits: WORKLOAD_LIMITS, idleMs: WORKLOAD_IDLE_MS };
}
