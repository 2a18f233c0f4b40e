import { Sandbox } from '../sandbox/sandbox.ts';
import { say } from '../sandbox/terminal.ts';
import { playDedicated } from './dedicated.ts';
import { playHybrid } from './hybrid.ts';

const sandbox = new Sandbox();
try {
  say('Starting real Kubernetes control planes, the operator and a simulated Hetzner, all on loopback.');
  await sandbox.start({ hasWorkloadCluster: true });
  await playDedicated(sandbox);
  await playHybrid(sandbox);
} finally {
  await sandbox.stop();
}
