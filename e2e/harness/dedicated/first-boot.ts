import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { generateKeyPair } from '../../../hetzner/ssh-keys.ts';
import type { Confinement } from './confinement.ts';
import { namesIn, readText, writeTree } from './files.ts';

// What systemd and cloud-init make of the files on an installed system.

const WANTED_UNITS = 'etc/systemd/system/multi-user.target.wants';
const SEED = 'var/lib/cloud/seed/nocloud-net';

const SENTINEL = 'run/cluster-api/bootstrap-success.complete';

/** /run starts empty, but for the folders and links that tmpfiles.d asks for. */
export function makeTemporaryFiles(root: string): void {
  rmSync(join(root, 'run'), { recursive: true, force: true });
  const folder = join(root, 'etc/tmpfiles.d');
  for (const rule of namesIn(folder).flatMap((name) => readText(folder, name)?.split('\n') ?? [])) {
    const [type, path = '', , , , , linkTo = ''] = rule.split(' ');
    if (type === 'd') mkdirSync(join(root, path), { recursive: true });
    if (type === 'L') writeTree(root, { [path]: { linkTo } });
  }
}

export async function startUnits(root: string, bootFolder: string, confinement: Confinement): Promise<void> {
  for (const unit of namesIn(root, WANTED_UNITS)) {
    const command = /^ExecStart=(.+)$/m.exec(readText(root, 'etc/systemd/system', unit) ?? '')?.[1];
    const hasFailed = command !== undefined && (await confinement.run(command)) !== 0;
    writeTree(bootFolder, { [`units/${unit}`]: hasFailed ? 'failed\n' : 'active\n' });
  }
}

export function metaDataOf(root: string): Record<string, string> {
  return parse(readText(root, SEED, 'meta-data') ?? '{}');
}

/**
 * With `failure`, the join prints it and fails. Otherwise it sets up a kubelet. cloud-init's verdict is that of the last
 * command, which is the join unless `laterOutput` says what others print after it.
 */
export function runCloudInit(root: string, bootFolder: string, failure?: string, laterOutput?: string): void {
  const report = (status: string): void => writeTree(bootFolder, { 'cloud-init-status': `status: ${status}\n` });
  const userData = readText(root, SEED, 'user-data');
  if (userData === undefined || readText(root, 'etc/cloud/cloud-init.disabled') !== undefined)
    return report('disabled');
  if (readText(root, 'var/lib/cloud/instance/boot-finished') !== undefined) return report('done');

  const folder = join(root, 'etc/cloud/cloud.cfg.d');
  const settings = Object.assign({}, ...namesIn(folder).map((name) => parse(readText(folder, name) ?? '')));
  if (settings.ssh_deletekeys !== false) writeTree(root, { 'etc/ssh/ssh_host_ed25519_key': generateKeyPair().private });
  writeTree(root, {
    'var/lib/cloud/instance/user-data.txt': userData,
    'var/lib/cloud/instance/boot-finished': '',
    'var/log/cloud-init-output.log': `${failure ?? 'This node has joined the cluster'}\n${laterOutput ?? ''}`,
  });
  if (failure && laterOutput !== undefined) return report('done');
  if (failure) return report("error\nerrors:\n\t- ('scripts_user', RuntimeError('Runparts: 1 failures (runcmd)'))");
  writeTree(root, {
    'etc/kubernetes/kubelet.conf': 'kubelet credential',
    'var/lib/kubelet/pki/kubelet-client-current.pem': 'kubelet credential',
    [`${WANTED_UNITS}/kubelet.service`]: '',
  });
  if (userData.includes(SENTINEL)) writeTree(root, { [SENTINEL]: 'success\n' });
  writeTree(bootFolder, { 'units/kubelet.service': 'active\n' });
  report('done');
}
