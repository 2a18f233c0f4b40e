// run.sh starts this for each scenario, in a network namespace of its own.
import { join } from 'node:path';
import type { Hardware } from './hardware.ts';
import { Lab } from './lab.ts';
import { announce } from './progress.ts';
import { runDiskImage } from './scenario-disk-image.ts';
import { runDisks } from './scenario-disks.ts';
import { runInstallimage } from './scenario-installimage.ts';

const [name = '', accelerator = '', rescue = '', images = '', install = ''] = process.argv.slice(2);
const manner = accelerator === 'kvm' ? 'with KVM' : 'in software emulation';

const SCENARIOS: Record<string, [Hardware['firmware'], (lab: Lab) => Promise<void>, flags?: string[]]> = {
  installimage: ['uefi', runInstallimage],
  disks: ['uefi', runDisks, ['--disk-health-interval=30s', '--reboot-timeout=30m']],
  bios: ['bios', (lab) => runDiskImage(lab, join(images, 'debian-amd64.raw.zst'))],
  uefi: ['uefi', (lab) => runDiskImage(lab, join(images, 'debian-amd64.qcow2'))],
};

const lab = new Lab({ rescue, images, install });
try {
  const [firmware, scenario, flags] = SCENARIOS[name] ?? [];
  if (!firmware || !scenario) throw new Error(`ONLY must name scenarios among ${Object.keys(SCENARIOS).join(', ')}`);
  announce(
    `Starting Kubernetes, the operator and a simulated Robot for the scenario ${name}. The server runs ${manner}.`,
  );
  await lab.start({ accelerator, firmware }, flags);
  await scenario(lab);
  announce(`Every step of the scenario ${name} passed, ${manner}.`);
} catch (error) {
  process.exitCode = 1;
  announce(`The lab failed. ${(error as Error).stack}`);
  if (process.env.LAB_SHELL) await lab.openShell();
} finally {
  await lab.sandbox.halt();
}
