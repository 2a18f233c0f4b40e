import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CLUSTER, cluster, host } from '../sandbox/manifests.ts';
import { cpuSeconds, memoryMiB } from './process.ts';
import { type Figures, secondsFor } from './report.ts';
import { BOOT_MS, numbered, type Track } from './track.ts';

const COUNT = 50;
/** Into rescue, and into the installed system. */
const BOOTS = 2;

/** 50 dedicated servers claimed at once, onto one vSwitch. */
export async function dedicated(track: Track): Promise<Figures> {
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
    "The operator's CPU time (s)": cpu,
    "The operator's share of the time (%)": (100 * cpu) / seconds,
    'Peak resident memory (MiB)': memoryMiB(track.provider, 'VmHWM'),
    'Requests refused for the rate limit': robot.log.filter(({ status }) => status === 403).length,
    ...Object.fromEntries(byAllowance),
  };
}
