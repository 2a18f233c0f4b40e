// run.sh starts this in namespaces of its own.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { announce } from '../lab/progress.ts';
import { leavesNothing } from './checks/deletion.ts';
import { LabCluster } from './cluster.ts';
import { ClusterLab } from './lab.ts';
import { LANES, SCENARIOS } from './scenarios.ts';

const [system = '', kubernetes = '', cgroup = ''] = process.argv.slice(2);
const chosen = process.env.ONLY?.match(/\S+/g) ?? Object.keys(SCENARIOS);
const lab = new ClusterLab({ system, kubernetes, cgroup });

async function openShell({ terminal }: LabCluster): Promise<void> {
  console.log('Look around with `kubectl`, `kubectl --kubeconfig demo.kubeconfig` and `lsns --type pid`.');
  await once(spawn('bash', { cwd: terminal.folder, env: terminal.env, stdio: 'inherit' }), 'exit');
}

async function runScenario(name: string): Promise<void> {
  announce(`The scenario ${name}`);
  const cluster = await LabCluster.begin(lab, name);
  const failureCount = lab.report.failureCount;
  await SCENARIOS[name]?.(cluster).catch((error: Error) => {
    lab.report.faults.push(`${name}: ${error.message}`);
    cluster.note(String(error.stack));
  });
  if (process.env.LAB_SHELL && lab.report.failureCount > failureCount) await openShell(cluster);
  await cluster.check(9, leavesNothing);
  await Promise.all(cluster.tenant.servers.map((server) => server.powerOff()));
  cluster.end();
}

try {
  if (!chosen.every((name) => name in SCENARIOS)) {
    throw new Error(`ONLY must name scenarios among ${Object.keys(SCENARIOS).join(', ')}`);
  }
  announce('Starting the management cluster, Cluster API, the operator and a simulated Hetzner');
  await lab.start();
  await Promise.all(
    LANES.map(async (lane) => {
      for (const name of lane) if (chosen.includes(name)) await runScenario(name);
    }),
  );
} catch (error) {
  lab.report.faults.push(String((error as Error).stack));
}
announce('The cluster lab has ended');
console.log(`\n${lab.report.toString()}`);
process.exitCode = lab.report.failureCount > 0 ? 1 : 0;
await lab.sandbox.halt();
