import { chmodSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { afterAll, expect, test } from '@jest/globals';
import { readDiskHealth } from '../../../hetzner/disk-health.ts';
import { renderScript } from '../../../hetzner/ssh.ts';
import { Confinement } from '../../harness/dedicated/confinement.ts';
import { ROOT_LINKS, readText, writeTree } from '../../harness/dedicated/files.ts';

// The script alone, on a node with more kinds of disk than a simulated server has.

const DISKS = [
  'sda disk 9 sata ATA\\x20\\x20 0xa A Exos',
  'sdb disk 9 sas SEAGATE 0xb B Exos',
  'sdc disk 9 iscsi IET 0xc C VIRTUAL-DISK',
  'sdd disk 0 usb Generic  D Reader',
  'nvme0n1 disk 9 nvme  eui.e E Micron',
  'rbd0 disk 9     ',
];

/** sdb hangs as a dead disk does: killing smartctl leaves a process that holds its output and its lock. */
const SMARTCTL = `#!/bin/bash
if [[ $1 == --scan ]]; then printf '%s\\n' '/dev/sda -d scsi # SCSI' '/dev/bus/0 -d megaraid,7 # disk 7'; exit; fi
echo "\${*:5}" >>/calls
if [[ $* == *sdb ]]; then setsid --wait sleep 600; fi
echo '{"smartctl": {}, "smart_status": {"passed": true}}'`;

const root = mkdtempSync(join(tmpdir(), 'node-'));
const node = new Confinement(root, 'node', []);
afterAll(async () => {
  await node.killAll();
  rmSync(root, { recursive: true });
});

async function shell(script) {
  const { stdin, stdout, stderr, exitCode } = node.start('PATH=/tools:$PATH bash -s');
  stdin.end(renderScript({ ...script, variables: { ...script.variables, PATIENCE_SECONDS: '3' } }));
  const [out, error] = await Promise.all([text(stdout), text(stderr)]);
  return { stdout: out, stderr: error, exitCode: await exitCode };
}

test('it wakes no disk, skips volumes, looks behind a controller, and neither waits for a dead disk nor asks it twice', async () => {
  writeTree(root, {
    ...ROOT_LINKS,
    ...Object.fromEntries(DISKS.map((line) => [`sys/block/${line.split(' ')[0]}/size`, '9'])),
    disks: `${DISKS.join('\n')}\n`,
    'tools/lsblk': '#!/bin/bash\ncat /disks',
    'tools/smartctl': SMARTCTL,
  });
  for (const program of ['lsblk', 'smartctl']) chmodSync(join(root, 'tools', program), 0o755);

  for (const asksDeadDisk of [true, false]) {
    writeTree(root, { calls: '' });
    const { disks } = await readDiskHealth(shell, 'node');
    expect(disks.map(({ device = 'behind', unread = 'read' }) => `${device} ${unread}`)).toEqual([
      'sda read',
      'sdb NoAnswer',
      'nvme0n1 read',
      'behind read',
    ]);
    const calls = readText(root, 'calls').trim().split('\n');
    expect(new Set(calls)).toEqual(
      new Set([
        '--nocheck=standby --device=sat /dev/sda',
        '--nocheck=standby /dev/nvme0n1',
        '--nocheck=standby --device=megaraid,7 /dev/bus/0',
        ...(asksDeadDisk ? ['--nocheck=standby --log=defects /dev/sdb'] : []),
      ]),
    );
  }
});
