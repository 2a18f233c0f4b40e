import { once } from 'node:events';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { Pools } from '../../harness/cluster-api/pools.ts';
import { claim, storageClass } from '../../harness/kubernetes/storage.ts';
import { followOperatorDeployment } from '../../harness/operator-deployment.ts';
import { REHEARSAL_CRDS, Rehearsal } from '../../harness/rehearsal.ts';
import { writeRelease } from '../../harness/release.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import type { Terminal } from '../../harness/terminal.ts';

/** Gives the path of a script that makes a user's shell this terminal. */
function writeEntrance({ folder, env: { HOME: _home, ...env } }: Terminal): string {
  const quoted = (text = ''): string => `'${text.replaceAll("'", "'\\''")}'`;
  const exports = Object.entries(env).map(([name, value]) => `export ${name}=${quoted(value)}\n`);
  const path = join(folder, 'enter.sh');
  writeFileSync(path, `${exports.join('')}cd ${quoted(folder)}\n`);
  return path;
}

/** No pod runs in the sandbox, so its class does not wait for one. */
function writeClaim({ folder }: Terminal): void {
  const objects = [
    storageClass('at-once', { volumeBindingMode: 'Immediate' }),
    claim('data', { storageClassName: 'at-once' }),
  ];
  writeFileSync(join(folder, 'claim.yaml'), objects.map((object) => stringify(object)).join('---\n'));
}

const sandbox = new Sandbox();
const interrupted = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
try {
  console.log("Building the manual's cluster against a simulated Hetzner.");
  await sandbox.start({
    crds: REHEARSAL_CRDS,
    runsPods: true,
    collectsGarbage: true,
    operator: { flags: ['--sync-period=1m', '--disk-health-interval=1m'] },
  });
  const rehearsal = new Rehearsal(sandbox, new Pools(sandbox), await sandbox.addTenant('default'));
  const { terminal } = rehearsal;
  const release = await writeRelease(join(terminal.folder, 'out'));
  await sandbox.management.admin.kubectl(['apply', `--filename=${release}/infrastructure-components.yaml`]);
  followOperatorDeployment(sandbox);
  await rehearsal.build({ cloud: 1, dedicated: 2 });
  const spares = [rehearsal.deliverServer(), rehearsal.deliverServer()].map(({ listing }) => listing.number);
  symlinkSync(sandbox.operator.logPath, join(terminal.folder, 'operator.log'));
  writeClaim(terminal);

  console.log(`
The cluster "demo" is running. In another terminal:

  source ${writeEntrance(terminal)}

The commands of docs/how-to/ work there as they are written, but for those that need clusterctl or a pod.

  kubectl get machines,hetznerbaremetalhosts    what runs; the dedicated workers have data disks
  capi-hetzner discover -o table                the Robot account; ${spares.join(' and ')} are spare servers to add
  capi-hetzner inventory                        what it all costs; "data-centre leak" gives it a leak to find
  data-centre swap-disk, swap-nic               play the technician
  data-centre new-token, new-password           get credentials to rotate to
  data-centre set-aside, add-vpn, lose-host     stage a host to bring back, a denied certificate, a host to restore
  kubectl apply -f staging.yaml                 add a second cluster
  data-centre --help                            all of Hetzner's part

To see a claim get its volume:

  kubectl --kubeconfig=demo.kubeconfig apply -f claim.yaml
  kubectl --kubeconfig=demo.kubeconfig get pvc --watch

docs/how-to/practise-in-the-sandbox.md says more. Ctrl-C stops it and removes its files.`);
  await interrupted;
} finally {
  await sandbox.stop();
}
