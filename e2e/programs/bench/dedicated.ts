import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { Event } from '../../../operator/events.ts';
import { CLUSTER, cluster, host } from '../../harness/manifests.ts';
import { OURS, race } from './contenders.ts';
import { cpuSeconds, memoryMiB } from './process.ts';
import { type Figures, printTable, secondsFor } from './report.ts';
import { BOOT_MS, numbered, type Track } from './track.ts';

const COUNT = 50;
/** Into rescue, and into the installed system. */
const BOOTS = 2;

const CPU = 'CPU time (s)';
const CONNECTIONS = 'SSH connections to each';
const WRITES = 'Writes to each host object';
const REFUSED = 'Requests refused for the rate limit';

/** CAPH is left out: it has no vSwitch, and looks for rescue on port 22, where no simulated server listens. */
export async function dedicated(): Promise<void> {
  const targets = { [CPU]: 6, [CONNECTIONS]: 4, [WRITES]: 20, [REFUSED]: 0 };
  printTable(`${COUNT} dedicated servers`, await race([OURS], claimAll), targets);
}

/** All at once, onto one vSwitch. */
async function claimAll(track: Track): Promise<Figures> {
  const tenant = await track.addTenant();
  const { kube, robot } = tenant;
  const names = numbered('metal', COUNT);
  const servers = names.map(() => Object.assign(tenant.addServer(), { bootMs: BOOT_MS }));
  robot.vSwitches.changeMs = BOOT_MS;
  await kube.apply(
    cluster({ vSwitch: { id: robot.vSwitches.add().id, ipRange: '10.0.16.0/24' } }),
    servers.map(({ listing }) => host(listing)),
  );
  await kube.untilReady(HetznerCluster, CLUSTER);

  const cpuBefore = cpuSeconds(track.provider);
  const seconds = await secondsFor(async () => {
    await Promise.all(names.map((name) => kube.apply(tenant.bareMetalMachine(name))));
    await track.untilAll(HetznerBareMetalMachine, names, ({ status }) => status?.ready);
  });
  const cpu = cpuSeconds(track.provider) - cpuBefore;
  const calls = robot.log.map(({ method, path }) => `${method} /${path.split('/')[1]}`);
  const byAllowance = [...new Set(calls)]
    .sort()
    .map((call) => [`${call} (limit ${robot.limitOf(call)})`, calls.filter((other) => other === call).length]);
  return {
    'Until all are ready (s)': seconds,
    'Of that, booting (s)': (BOOTS * BOOT_MS) / 1000,
    [CPU]: cpu,
    'Peak resident memory (MiB)': memoryMiB(track.provider, 'VmHWM'),
    [CONNECTIONS]: servers.reduce((sum, { sshConnections }) => sum + sshConnections, 0) / COUNT,
    [WRITES]: (await track.sandbox.management.writesTo(HetznerBareMetalHost)) / COUNT,
    'Writes to each machine object': (await track.sandbox.management.writesTo(HetznerBareMetalMachine)) / COUNT,
    'Events for each': (await kube.list(Event)).length / COUNT,
    [REFUSED]: robot.log.filter(({ status }) => status === 403).length,
    ...Object.fromEntries(byAllowance),
  };
}
