import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { outputOf } from '../../harness/command.ts';
import type { ListedServer } from '../../harness/robot/servers.ts';
import type { Hardware } from './hardware.ts';
import { PUBLIC } from './network.ts';

/** Folders that the rescue system boots from, or finds under /root/.oldroot/nfs. */
export type Shares = Record<'rescue' | 'images' | 'install', string>;

export interface RescueBoot {
  qemuOptions: string[];
  /** As OpenSSH gives their fingerprints, without the `SHA256:`. */
  hostKeys: string[];
}

/** One boot of the rescue system, with new host keys. */
export async function prepareRescue(
  { folder, mac }: Hardware,
  shares: Shares,
  { ipv6Net }: ListedServer,
  authorizedKeys: string[],
): Promise<RescueBoot> {
  const boot = mkdtempSync(join(folder, 'boot-'));
  for (const path of ['root/.ssh', 'etc/ssh', 'etc/systemd/network']) mkdirSync(join(boot, path), { recursive: true });
  for (const name of ['authorized_keys', 'robot_user_keys']) {
    writeFileSync(join(boot, 'root/.ssh', name), `${authorizedKeys.join('\n')}\n`);
  }
  const uplink = `[Match]
MACAddress=${mac}
[Network]
Address=${PUBLIC.server}/${PUBLIC.prefixLength}
Gateway=${PUBLIC.gateway}
Address=${ipv6Net}2/64
Gateway=fe80::1
`;
  writeFileSync(join(boot, 'etc/systemd/network/uplink.network'), uplink);
  const hostKeys = await Promise.all(
    ['rsa', 'ecdsa', 'ed25519'].map((type) => generateHostKey(type, join(boot, `etc/ssh/ssh_host_${type}_key`))),
  );

  const commandLine = [
    'boot=lab console=ttyS0 net.ifnames=0',
    // With fixed addresses the emulator reuses the code that it has translated, and programs start twice as fast.
    'mitigations=off norandmaps init_on_alloc=0 systemd.default_timeout_start_sec=600',
    `BOOTIF=01-${mac.replaceAll(':', '-')}`,
  ].join(' ');
  const qemuOptions = [
    ['-kernel', join(shares.rescue, 'kernel'), '-initrd', join(shares.rescue, 'initrd'), '-append', commandLine],
    ...Object.entries({ ...shares, boot }).map(([tag, path]) => [
      '-virtfs',
      `local,path=${path},mount_tag=${tag},security_model=none,readonly=on`,
    ]),
  ].flat();
  return { qemuOptions, hostKeys };
}

async function generateHostKey(type: string, path: string): Promise<string> {
  await outputOf(['ssh-keygen', '-q', '-N', '', '-t', type, '-f', path]);
  return /SHA256:(\S+)/.exec(await outputOf(['ssh-keygen', '-l', '-f', path]))?.[1] ?? '';
}
