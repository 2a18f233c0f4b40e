import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { outputOf } from '../../harness/command.ts';
import type { Written } from '../../harness/kubernetes/kube.ts';
import { infrastructure, withMachine } from '../../harness/manifests.ts';
import { Sandbox } from '../../harness/sandbox.ts';
import { sshSecret, type Tenant } from '../../harness/tenant.ts';
import { bootstrapDataFor } from './bootstrap-data.ts';
import { type Hardware, NVME_SERIALS } from './hardware.ts';
import { type Mirror, startMirror } from './mirror.ts';
import { buildNetwork, PUBLIC } from './network.ts';
import type { Shares } from './rescue.ts';
import { EmulatedServer } from './server.ts';
import { CLOUD_SSH_KEY, readTemplate, type Template } from './template.ts';
import { discoveryOf, startWorkload } from './workload.ts';

export const POOL = 'workers';

/** The sandbox, with an emulated server in its Robot. */
export class Lab {
  readonly sandbox = new Sandbox();
  tenant!: Tenant;
  server!: EmulatedServer;
  template!: Template;
  mirror!: Mirror;
  readonly shares: Shares;
  /** Whom the system that runs now lets in with our key. */
  user = 'root';

  constructor(shares: Shares) {
    this.shares = shares;
  }

  async start(machine: Pick<Hardware, 'accelerator' | 'firmware'>, flags: string[] = []): Promise<void> {
    const { sandbox, shares } = this;
    const { folder } = sandbox.surroundings;
    const port = await buildNetwork(folder);
    this.mirror = await startMirror(sandbox);
    this.template = readTemplate(this.mirror);
    await startWorkload(sandbox, this.mirror.version);
    await sandbox.start({ operator: { flags: ['--rescue-ssh-port=22', '--install-timeout=1h', ...flags] } });
    this.tenant = await sandbox.addTenant('default');
    await this.tenant.kube.apply(sshSecret('robot-ssh', this.tenant.osKey));
    this.tenant.cloud.sshKeys.add(CLOUD_SSH_KEY, this.tenant.osKey.public);

    const listing = this.tenant.listServer({ ipv4: PUBLIC.server });
    this.server = new EmulatedServer(
      listing,
      { ...machine, folder, port, mac: '02:00:00:00:00:01', serials: NVME_SERIALS },
      shares,
    );
    sandbox.onStop(() => this.server.powerOff());
    writeFileSync(join(folder, 'ssh-key'), this.tenant.osKey.private, { mode: 0o600 });
    const settings = [`HostName ${PUBLIC.server}`, 'User root', `IdentityFile ${join(folder, 'ssh-key')}`];
    const anyHostKey = ['StrictHostKeyChecking no', 'UserKnownHostsFile /dev/null', 'LogLevel ERROR'];
    writeFileSync(join(folder, 'ssh-config'), [...settings, ...anyHostKey, 'BatchMode yes', ''].join('\n'));
  }

  /** One of the template's dedicated workers, with its Machine and bootstrap Secret. */
  worker(name: string, installImage: object): Written[] {
    const { machineSpec, kubeadmConfig } = this.template;
    const bootstrapData = bootstrapDataFor(kubeadmConfig, discoveryOf(this.sandbox.workload));
    return withMachine(infrastructure('HetznerBareMetalMachine', name, { ...machineSpec, installImage }), {
      deployment: POOL,
      bootstrapData,
      version: this.mirror.version,
    });
  }

  /** Runs a script in whichever system the server has booted, and gives what it prints. */
  onServer(script: string, ...words: string[]): Promise<string> {
    const configuration = join(this.sandbox.surroundings.folder, 'ssh-config');
    const command = `set -- ${words.join(' ')}\n${script}`;
    const asRoot = this.user === 'root' ? command : `sudo bash -c '${command.replaceAll("'", `'\\''`)}'`;
    return outputOf(['ssh', '-F', configuration, '-l', this.user, 'server', asRoot]);
  }

  /** Returns when the user leaves it. */
  async openShell(): Promise<void> {
    console.log('Look around with `ssh -F ssh-config server`, and `kubectl --kubeconfig=management/kubeconfig`.');
    await once(spawn('bash', { cwd: this.sandbox.surroundings.folder, stdio: 'inherit' }), 'exit');
  }
}
