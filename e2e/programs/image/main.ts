// Usage: main.ts ENGINE IMAGE. Starts the operator from its image, as the Deployment does, against the sandbox.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { outputOf, runToEnd } from '../../harness/command.ts';
import { CLUSTER, cluster } from '../../harness/manifests.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { say } from '../../harness/terminal.ts';

const [engine = '', image = ''] = process.argv.slice(2);
assert.notEqual(engine, 'buildah', 'buildah cannot run an image on a read-only root: install podman or docker');
const container = `capi-hetzner-test-${process.pid}`;
const { HOME, CONTAINERS_CONF, DOCKER_HOST, XDG_RUNTIME_DIR } = process.env;
const ENGINE_ENV = { HOME, CONTAINERS_CONF, DOCKER_HOST, XDG_RUNTIME_DIR };
const sandbox = new Sandbox();

/** What the kubelet mounts into a pod. */
function writeServiceAccount(): string {
  const folder = join(sandbox.surroundings.folder, 'serviceaccount');
  const { token } = parse(readFileSync(sandbox.operatorEnv.KUBECONFIG ?? '', 'utf8')).users[0].user;
  const files = { token, namespace: 'caph-system', 'ca.crt': sandbox.management.authority.identity.cert };
  mkdirSync(folder);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return folder;
}

function containerCommand(): string[] {
  const { hostname, port } = new URL(sandbox.management.url);
  return [
    [engine, 'run', `--name=${container}`, '--pull=never', '--network=host'],
    ['--read-only', '--cap-drop=ALL', '--security-opt=no-new-privileges'],
    // The engines' defaults may be more than the machine allows.
    ['--ulimit=nofile=4096', '--ulimit=nproc=4096'],
    // podman would add a writable /tmp, which a pod does not have.
    engine === 'podman' ? ['--read-only-tmpfs=false'] : [],
    [`--volume=${writeServiceAccount()}:/var/run/secrets/kubernetes.io/serviceaccount:ro`],
    [`--env=KUBERNETES_SERVICE_HOST=${hostname}`, `--env=KUBERNETES_SERVICE_PORT=${port}`],
    ['--env=ROBOT_ENDPOINT', '--env=HCLOUD_ENDPOINT', image],
  ].flat();
}

const inContainer = (...command: string[]): string[] => [engine, 'exec', container, ...command];

try {
  await sandbox.start({ operator: false });
  sandbox.onStop(() => runToEnd([engine, 'rm', '--force', container], ENGINE_ENV));
  await sandbox.launchOperator({ program: containerCommand(), flags: ['--leader-elect=true'], env: ENGINE_ENV });
  const version = (await outputOf(inContainer('node', '--version'), ENGINE_ENV)).trim();
  say(`The operator is ready, from ${image} under ${engine}, with Node ${version}`);

  assert.match(await outputOf(inContainer('cat', '/proc/1/status'), ENGINE_ENV), /^Uid:\s+65532\s/m);
  assert.match((await runToEnd(inContainer('touch', '/tmp/file'), ENGINE_ENV)).stderr, /Read-only file system/);
  say('It runs as user 65532, on a read-only root');

  const { kube } = await sandbox.addTenant();
  await kube.apply(cluster({ hcloudNetwork: { enabled: true } }));
  await kube.untilReady(HetznerCluster, CLUSTER);
  say('It has made a HetznerCluster ready');
} finally {
  await sandbox.stop();
}
