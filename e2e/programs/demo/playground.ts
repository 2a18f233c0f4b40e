import { once } from 'node:events';
import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { followOperatorDeployment } from '../../harness/operator-deployment.ts';
import { openPlayground, PLAYGROUND_OPTIONS } from '../../harness/playground.ts';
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

const sandbox = new Sandbox();
const interrupted = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
try {
  console.log('Building the cluster "demo" against a simulated Hetzner.');
  await sandbox.start({
    ...PLAYGROUND_OPTIONS,
    operator: { flags: ['--sync-period=1m', '--disk-health-interval=1m'] },
  });
  const rehearsal = await openPlayground(sandbox);
  const { terminal } = rehearsal;
  const release = await writeRelease(join(terminal.folder, 'out'));
  await sandbox.management.admin.kubectl(['apply', `--filename=${release}/infrastructure-components.yaml`]);
  followOperatorDeployment(sandbox);
  await rehearsal.build({ cloud: 1, dedicated: 2 });
  const spares = [rehearsal.deliverServer(), rehearsal.deliverServer()].map(({ listing }) => listing.number);
  symlinkSync(sandbox.operator.logPath, join(terminal.folder, 'operator.log'));

  console.log(`
The cluster "demo" is running. In another terminal:

  source ${writeEntrance(terminal)}

The manual's commands work there as they are written, but for those that need clusterctl or a container.

  capi-hetzner create shop --workers 3          make a cluster of your own
  kubectl get machines,hetznerbaremetalhosts    what runs; the dedicated workers have data disks
  capi-hetzner discover -o table                the dedicated servers; ${spares.join(' and ')} are spare ones to add
  capi-hetzner inventory                        what it all costs; "data-centre leak" gives it a leak to find
  data-centre --help                            play Hetzner: swap a disk, sell a type out, issue a token

docs/how-to/practise-in-the-sandbox.md says more. Ctrl-C stops it and removes its files.`);
  await interrupted;
} finally {
  await sandbox.stop();
}
