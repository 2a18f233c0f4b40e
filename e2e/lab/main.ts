// run.sh starts this, in a network namespace of its own.
import { Lab } from './lab.ts';
import { announce } from './progress.ts';
import { playMainJob } from './steps.ts';

const [accelerator = '', rescue = '', images = '', install = ''] = process.argv.slice(2);
const manner = accelerator === 'kvm' ? 'with KVM' : 'in software emulation';

const lab = new Lab();
try {
  announce(`Starting Kubernetes, the operator and a simulated Robot. The server runs ${manner}.`);
  await lab.start(accelerator, { rescue, images, install });
  await playMainJob(lab);
  announce(`All seven steps passed, ${manner}.`);
} catch (error) {
  process.exitCode = 1;
  announce(`The lab failed. ${(error as Error).stack}`);
  if (process.env.LAB_SHELL) await lab.openShell();
} finally {
  await lab.sandbox.halt();
}
