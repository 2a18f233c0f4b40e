import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { outputOf } from '../sandbox/command.ts';
import type { Written } from '../sandbox/kubernetes/kube.ts';
import { infrastructure, withMachine } from '../sandbox/manifests.ts';
import { Sandbox } from '../sandbox/sandbox.ts';
import { sshSecret, type Tenant } from '../sandbox/tenant.ts';
import { bootstrapDataFor } from './bootstrap-data.ts';
import { startMirror } from './mirror.ts';
import { buildNetwork, PUBLIC } from './network.ts';
import type { Shares } from './rescue.ts';
import { EmulatedServer } from './server.ts';
import { CLOUD_SSH_KEY, readTemplate, type Template } from './template.ts';
import { discoveryOf, startWorkload } from './workload.ts';

/** In place of the template's plain partitions: LVM is what makes installimage touch other disks. */
const LVM_LAYOUT = {
  partitions: [
    { mount: '/boot/efi', fileSystem: 'esp', size: '256M' },
    { mount: '/boot', fileSystem: 'ext4', size: '512M' },
    { mount: 'lvm', fileSystem: 'vg0', size: 'all' },
  ],
  logicalVolumeDefinitions: [{ vg: 'vg0', name: 'root', mount: '/', filesystem: 'ext4', size: '6G' }],
};

export const POOL = 'workers';

/** The sandbox, with an emulated server in its Robot. */
export class Lab {
  readonly sandbox = new Sandbox();
  tenant!: Tenant;
  server!: EmulatedServer;
  template!: Template;
  #image = '';

  async start(accelerator: string, shares: Shares): Promise<void> {
    const { sandbox } = this;
    const { folder } = sandbox.surroundings;
    const port = await buildNetwork(folder);
    const mirror = await startMirror(sandbox);
    this.template = readTemplate(mirror);
    this.#image = `/root/.oldroot/nfs/images/${readdirSync(shares.images)[0]}`;
    await startWorkload(sandbox, mirror.version);
    await sandbox.start({ operator: { flags: ['--rescue-ssh-port=22', '--install-timeout=1h'] } });
    this.tenant = await sandbox.addTenant('default');
    await this.tenant.kube.apply(sshSecret('robot-ssh', this.tenant.osKey));
    this.tenant.cloud.sshKeys.add(CLOUD_SSH_KEY, this.tenant.osKey.public);

    const listing = this.tenant.listServer({ ipv4: PUBLIC.server });
    this.server = new EmulatedServer(listing, { accelerator, folder, port, mac: '02:00:00:00:00:01' }, shares);
    sandbox.onStop(() => this.server.powerOff());
    writeFileSync(join(folder, 'ssh-key'), this.tenant.osKey.private, { mode: 0o600 });
    const settings = [`HostName ${PUBLIC.server}`, 'User root', `IdentityFile ${join(folder, 'ssh-key')}`];
    const anyHostKey = ['StrictHostKeyChecking no', 'UserKnownHostsFile /dev/null', 'LogLevel ERROR'];
    writeFileSync(join(folder, 'ssh-config'), [...settings, ...anyHostKey, 'BatchMode yes', ''].join('\n'));
  }

  /** One of the template's dedicated workers, with its Machine and bootstrap Secret. */
  worker(name: string): Written[] {
    const { machineSpec, kubeadmConfig } = this.template;
    const installImage = { ...machineSpec.installImage, ...LVM_LAYOUT, image: { path: this.#image } };
    const bootstrapData = bootstrapDataFor(kubeadmConfig, discoveryOf(this.sandbox.workload));
    return withMachine(
      infrastructure('HetznerBareMetalMachine', name, { ...machineSpec, installImage, reuseHost: true }),
      {
        deployment: POOL,
        bootstrapData,
      },
    );
  }

  /** Runs a script in whichever system the server has booted, and gives what it prints. */
  onServer(script: string, ...words: string[]): Promise<string> {
    const configuration = join(this.sandbox.surroundings.folder, 'ssh-config');
    return outputOf(['ssh', '-F', configuration, 'server', `set -- ${words.join(' ')}\n${script}`]);
  }

  /** Returns when the user leaves it. */
  async openShell(): Promise<void> {
    console.log('Look around with `ssh -F ssh-config server`, and `kubectl --kubeconfig=management/kubeconfig`.');
    await once(spawn('bash', { cwd: this.sandbox.surroundings.folder, stdio: 'inherit' }), 'exit');
  }
}
