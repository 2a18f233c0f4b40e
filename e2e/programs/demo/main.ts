import { Sandbox } from '../../harness/sandbox.ts';
import { say } from '../../harness/terminal.ts';
import { runDedicated } from './dedicated.ts';
import { runHybrid } from './hybrid.ts';

const sandbox = new Sandbox();
try {
  say('Starting real Kubernetes control planes, the operator and a simulated Hetzner, all on loopback.');
  await sandbox.start({ hasWorkloadCluster: true });
  await runDedicated(sandbox);
  await runHybrid(sandbox);
} finally {
  await sandbox.stop();
}
