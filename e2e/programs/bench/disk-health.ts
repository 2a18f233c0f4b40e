import { PassThrough, Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { RAID_CONDITION } from '../../../api/disk-health.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { generateKeyPair, sha256Fingerprint } from '../../../hetzner/ssh-keys.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import type { Command } from '../../harness/dedicated/confinement.ts';
import { mirrorStatus, smartReport } from '../../harness/dedicated/health.ts';
import { SshDaemon } from '../../harness/dedicated/ssh-daemon.ts';
import { cluster, hostName, provisionedByCaph, SSH_SPEC } from '../../harness/manifests.ts';
import { ONCE, OURS, race } from './contenders.ts';
import { cpuSeconds, memoryMiB } from './process.ts';
import { type Figures, printTable } from './report.ts';
import { inParallel, type Track } from './track.ts';

const COUNT = 500;
const DISKS = ['sda', 'sdb', 'sdc', 'sdd'];
/** The default of --disk-health-interval. */
const INTERVAL_S = 300;

const SHARE = 'Share of one core (%)';
const WRITES = 'Writes to host objects';

export async function diskHealth(): Promise<void> {
  const title = `The disks of ${COUNT} running nodes`;
  const contender = { ...OURS, flags: [`--disk-health-interval=${INTERVAL_S}s`] };
  printTable(title, await race([contender], oneRoundOfReadings, ONCE), { [SHARE]: 5, [WRITES]: 0 });
}

/** As long as a real one, which has some 25 attributes with their flags. Its hours differ each time. */
function fullReport(name: string, hours: number): string {
  const report = JSON.parse(smartReport({ serialNumber: name, model: 'Micron 5300' }));
  const flags = { value: 50, string: '-O--CK ', prefailure: false, updated_online: true, performance: false };
  const raw = { value: hours, string: String(hours) };
  const attribute = { id: 9, name: 'Power_On_Hours', value: 100, worst: 100, thresh: 0, when_failed: '', flags, raw };
  report.ata_smart_attributes.table.push(...Array.from({ length: 30 }, () => attribute));
  return JSON.stringify(report);
}

/** What the script would print. Running it 500 times would take the cores that are being measured. */
function cannedAnswer(hours: number): Command {
  const lines = [
    '@@ arrays',
    mirrorStatus('sdb2[1] sda2[0]', 2),
    '@@ disks',
    ...DISKS.map((name) => `${name} disk 480103981056 sata ATA  ${name} Micron\\x205300`),
    ...DISKS.flatMap((name) => [`@@ smart ${name}`, fullReport(name, hours)]),
  ];
  const stdin = new PassThrough().resume();
  const exitCode = new Promise<number>((resolve) => stdin.on('end', () => resolve(0)));
  return { stdin, stdout: Readable.from([lines.join('\n')]), stderr: Readable.from([]), exitCode };
}

/** The whole operator's CPU time over one interval, in real time. One SSH daemon answers for all the nodes. */
async function oneRoundOfReadings(track: Track): Promise<Figures> {
  const tenant = await track.addTenant();
  const { sandbox, provider } = track;
  const [first, hostKey, port] = [tenant.listServer(), generateKeyPair(), sandbox.surroundings.sshPort];
  let readings = 0;
  const daemon = await SshDaemon.listen({
    host: first.ipv4 ?? '127.0.0.1',
    port,
    hostKey: hostKey.private,
    authorizedKeys: [tenant.osKey.public],
    start: async () => cannedAnswer(++readings),
    onConnection: () => {},
  });
  sandbox.onStop(() => daemon.close());
  const state = {
    sshSpec: { ...SSH_SPEC, portAfterInstallImage: port },
    hostKeys: [sha256Fingerprint(Buffer.from(hostKey.public.split(' ')[1] ?? '', 'base64'))],
    hardwareDetails: { storage: DISKS.map((serialNumber) => ({ serialNumber })) },
  };
  const servers = Array.from({ length: COUNT }, (_, index) => ({
    ...first,
    number: first.number + index,
    name: `bm-node-${index}`,
  }));
  for (const server of servers) tenant.robot.servers.set(server.number, server);

  await tenant.kube.apply(cluster());
  await inParallel(servers, (server) => {
    const objects = provisionedByCaph(tenant.namespace, server.name.slice(3), server);
    Object.assign((objects[0] as unknown as HetznerBareMetalHost).spec.status ?? {}, state);
    return tenant.kube.apply(objects);
  });
  const isRead = (host: HetznerBareMetalHost): boolean =>
    [RAID_CONDITION, 'Ready'].every((type) => conditionOf(host, type)?.status === 'True');
  await track.untilAll(HetznerBareMetalHost, servers.map(hostName), isRead);
  await track.untilQuiet();

  const writes = (): Promise<number> => sandbox.management.writesTo(HetznerBareMetalHost);
  const [writesBefore, readingsBefore, cpuBefore] = [await writes(), readings, cpuSeconds(provider)];
  await sleep(INTERVAL_S * 1000);
  const cpu = cpuSeconds(provider) - cpuBefore;
  return {
    'Readings in one interval': readings - readingsBefore,
    'CPU time for each (ms)': (1000 * cpu) / (readings - readingsBefore),
    [SHARE]: (100 * cpu) / INTERVAL_S,
    [WRITES]: (await writes()) - writesBefore,
    'Peak resident memory (MiB)': memoryMiB(provider, 'VmHWM'),
  };
}
