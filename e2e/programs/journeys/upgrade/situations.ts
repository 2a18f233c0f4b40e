import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { Machine } from '../../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../../api/hetzner-bare-metal-host.ts';
import { REINSPECT_ANNOTATION } from '../../../../api/names.ts';
import { POOL } from '../../../harness/fixtures/pool.ts';
import { machineDeployment, SSH_SPEC } from '../../../harness/manifests.ts';
import { sshSecret } from '../../../harness/tenant.ts';
import { until } from '../../../harness/until.ts';
import { type HeldHost, TIMEOUT_MS } from './held-host.ts';

type Resume = () => unknown;

/** Where the hand-over finds a host, and all that it may need from there. */
export interface Situation {
  /** Has the release bring the host there, and keeps it there until the result is called. */
  hold(host: HeldHost): Promise<Resume | undefined>;
  ends: [state: string, reason: string];
  boots: string[];
  /** The writes to its root disk from the hand-over on. */
  writes: string[];
}

const HOLD_FILE = 'root/hold';
/** For `--pre-provision-command`. */
export const PRE_PROVISION_COMMAND = `#!/bin/bash\nwhile [[ -e /${HOLD_FILE} ]]; do sleep 0.5; done\n`;

const FREE: Situation['ends'] = ['free', 'Available'];
const HELD: Situation['ends'] = ['free', 'HeldForPool'];
const PROVISIONED: Situation['ends'] = ['provisioned', 'Provisioned'];
export const INTO_RESCUE = ['reboot', 'boot rescue'];
export const INTO_SYSTEM = ['reboot', 'boot installed'];
const INSTALL = ['wiped', 'installed'];

function gate(): [opened: Promise<void>, open: Resume] {
  let open = (): void => {};
  const opened = new Promise<void>((resolve) => (open = resolve));
  return [opened, open];
}

function holdBoot({ server }: HeldHost): Resume {
  const [opened, open] = gate();
  server.bootGate = opened;
  return open;
}

async function untilRebooted(host: HeldHost, state: string): Promise<void> {
  const isSent = async (): Promise<unknown> => {
    const { provisioningState, rebootTriggeredAt } = await host.hostState();
    return provisioningState === state && rebootTriggeredAt && !host.server.system;
  };
  await until(`the reboot of ${host.name}`, isSent, TIMEOUT_MS);
}

async function holdInstaller(host: HeldHost, after?: 'extracted'): Promise<Resume> {
  const resume = host.server.holdInstaller(after);
  await host.claim();
  await host.untilIn('image-installing', 'Installing');
  await until(`the installer of ${host.name}`, () => host.server.isInstallerHeld);
  return resume;
}

async function provision(host: HeldHost): Promise<undefined> {
  await host.claim();
  await host.untilIn(...PROVISIONED);
}

export const SITUATIONS: Record<string, Situation> = {
  free: {
    hold: (host) => host.untilIn(...FREE).then(() => undefined),
    ends: FREE,
    boots: [],
    writes: [],
  },
  'free-again': {
    async hold(host) {
      await provision(host);
      await host.tenant.kube.delete(Machine, host.name);
      await host.untilIn(...FREE);
      await host.tenant.kube.untilGone(Machine, host.name);
    },
    ends: FREE,
    boots: [],
    writes: [],
  },
  inspecting: {
    async hold(host) {
      const resume = holdBoot(host);
      await host.tenant.kube.annotate(HetznerBareMetalHost, host.hostName, REINSPECT_ANNOTATION);
      await untilRebooted(host, 'inspecting');
      return resume;
    },
    ends: FREE,
    boots: ['boot rescue'],
    writes: [],
  },
  preparing: {
    async hold(host) {
      const { kube, osKey } = host.tenant;
      // Its SSH key is in a Secret that does not exist yet.
      await kube.apply(JSON.parse(JSON.stringify(host.machine()).replace(SSH_SPEC.secretRef.name, 'late-ssh')));
      await host.untilIn('preparing');
      return () => kube.apply(sshSecret('late-ssh', osKey));
    },
    ends: PROVISIONED,
    boots: [...INTO_RESCUE, ...INTO_SYSTEM],
    writes: INSTALL,
  },
  registering: {
    async hold(host) {
      const resume = holdBoot(host);
      await host.claim();
      await untilRebooted(host, 'registering');
      return resume;
    },
    ends: PROVISIONED,
    boots: ['boot rescue', ...INTO_SYSTEM],
    writes: INSTALL,
  },
  'pre-provisioning': {
    async hold(host) {
      const { server } = host;
      server.rescueFiles[HOLD_FILE] = '';
      await host.claim();
      await host.untilIn('pre-provisioning', 'RunningPreProvisionCommand');
      return () => rmSync(join(server.system?.root ?? '', HOLD_FILE));
    },
    ends: PROVISIONED,
    boots: INTO_SYSTEM,
    writes: INSTALL,
  },
  'image-installing': {
    hold: (host) => holdInstaller(host),
    ends: PROVISIONED,
    boots: INTO_SYSTEM,
    writes: ['installed'],
  },
  // The rescue system is lost with half of the release's install on the disk.
  'half-installed': {
    async hold(host) {
      const resume = await holdInstaller(host, 'extracted');
      const { server } = host;
      return async () => {
        await server.powerOff();
        resume();
        server.listing.armedWith = server.listing.lastRescue?.keys;
        server.powerCycle();
      };
    },
    ends: PROVISIONED,
    boots: ['boot rescue', ...INTO_RESCUE, ...INTO_SYSTEM],
    writes: INSTALL,
  },
  'first-boot': {
    async hold(host) {
      const finishInstall = await holdInstaller(host);
      const resume = holdBoot(host);
      finishInstall();
      await untilRebooted(host, 'ensure-provisioned');
      return resume;
    },
    ends: PROVISIONED,
    boots: ['boot installed'],
    writes: [],
  },
  'ensure-provisioned': {
    async hold(host) {
      const resume = host.server.holdCloudInit();
      await host.claim();
      await host.untilIn('ensure-provisioned', 'WaitingForCloudInit');
      return resume;
    },
    ends: PROVISIONED,
    boots: [],
    writes: [],
  },
  provisioned: { hold: provision, ends: PROVISIONED, boots: [], writes: [] },
  deprovisioning: {
    async hold(host) {
      await provision(host);
      const { server } = host;
      const { interceptCommand } = server;
      // The release's clean-up never starts, and its connection is cut in the end.
      const [opened, open] = gate();
      let isCleanUpHeld = false;
      server.interceptCommand = () => {
        isCleanUpHeld = true;
        server.interceptCommand = interceptCommand;
        return opened.then(() => undefined);
      };
      await host.tenant.kube.delete(Machine, host.name);
      await until('the clean-up', () => isCleanUpHeld);
      return open;
    },
    ends: FREE,
    boots: [],
    writes: [],
  },
  'set-aside': {
    async hold(host) {
      for (const disk of host.server.hardware.disks) disk.isFailing = true;
      await host.claim();
      await host.untilIn('pre-provisioning', 'CheckDiskFailed');
    },
    ends: ['pre-provisioning', 'CheckDiskFailed'],
    boots: [],
    writes: [],
  },
};

/** For a release whose pools keep their hosts. */
export const POOL_SITUATIONS: Record<string, Situation> = {
  held: {
    async hold(host) {
      const { kube } = host.tenant;
      await kube.apply(machineDeployment(POOL, 1), host.machine({ reuseHost: true }, { deployment: POOL }));
      await host.untilIn(...PROVISIONED);
      await kube.delete(Machine, host.name);
      await kube.untilGone(Machine, host.name);
      await host.untilIn(...HELD);
    },
    ends: HELD,
    boots: [],
    writes: [],
  },
};
