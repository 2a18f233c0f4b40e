import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, jest, test } from '@jest/globals';
import pLimit from 'p-limit';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { REBOOT_ANNOTATION, TOKEN_DIGEST_ANNOTATION } from '../../../api/names.ts';
import { MACHINE_LABEL } from '../../../domain/ownership/labels.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import { Secret } from '../../../operator/objects.ts';
import { secretText } from '../../../operator/secrets.ts';
import { Pools } from '../../harness/cluster-api/pools.ts';
import { CLUSTER, host, hostName, wwnOf } from '../../harness/manifests.ts';
import { followOperatorDeployment } from '../../harness/operator-deployment.ts';
import { REHEARSAL_CRDS, Rehearsal } from '../../harness/rehearsal.ts';
import { objectsIn, RELEASE_IMAGE, VERSION, writeRelease } from '../../harness/release.ts';
import { balancedService, untilServed } from '../../harness/services.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

// Each how-to that needs no real Cluster API, as it is written, in what `make sandbox` builds.

// A chore is many steps, and may first wait for its turn.
jest.setTimeout(900_000);

const sandbox = useSandbox({
  crds: REHEARSAL_CRDS,
  hasWorkloadCluster: true,
  operator: { flags: ['--sync-period=10s'] },
});
let pools;
/** For chores that look at a whole workload cluster. It has one to itself, and they take turns. */
let solo;
const inTurn = pLimit(1);

beforeAll(async () => {
  pools = new Pools(sandbox);
  solo = rehearse({ dedicated: 1 }, await sandbox.addTenant());
  await sandbox.startWorkload('crowded');
});

async function rehearse(workers, tenant) {
  const rehearsal = await new Rehearsal(sandbox, pools, tenant ?? (await sandbox.addTenant())).build(workers);
  const { kube, servers, cloud, robot } = rehearsal.tenant;
  const [server] = servers;
  const HOST = server && hostName(server.listing);
  const { terminal, workload } = rehearsal;
  const set = (variables) => Object.assign(terminal.env, variables);
  set({ HOST });
  return { rehearsal, terminal, set, kube, cloud, robot, workload: workload.admin, server, HOST };
}

const installsOn = (server) => server.writesTo(wwnOf(server.listing)).filter((write) => write === 'installed').length;
const dataOf = (server) => [server.contentsOf(wwnOf(server.listing, 2)), server.writesTo(wwnOf(server.listing, 2))];
const bootsOf = (server) => server.history.filter((entry) => entry.startsWith('boot')).length;
const rowOf = (name, output) => output.split('\n').find((line) => line.includes(`${name} `));

/** conda-forge has neither hcloud nor ssh-keygen. */
const testWith = (program) => (spawnSync(program, ['-?']).error ? test.concurrent.skip : test.concurrent);

describe('a chore', () => {
  test.concurrent('swap a disk or NIC', async () => {
    const { rehearsal, terminal, set, kube, workload, server, HOST } = await rehearse({ dedicated: 1 });
    const [first, second, data] = server.hardware.disks.map(({ wwn }) => wwn);
    const swapDisk = async (wwn) => /0x\w+/.exec(await terminal.type(`data-centre swap-disk ${HOST} ${wwn}`))[0];
    const hostIs = (holds) => kube.until(HetznerBareMetalHost, HOST, holds);
    await kube.patch(HetznerBareMetalHost, HOST, { spec: { protectedDisks: [data] } });

    expect(await terminal.follow('how-to/swap-a-disk-or-nic', 'Drain the node')).toMatch(
      /drained[^]*"serialNumber":"S/,
    );
    await terminal.follow('how-to/swap-a-disk-or-nic', 'Hand the server over');
    const [mac] = /02:\S+/.exec(await terminal.type(`data-centre swap-nic ${HOST}`));
    set({ NEW_DISK: await swapDisk(first), KEPT_DISK: second, DATA_DISK: await swapDisk(data) });
    await terminal.follow('how-to/swap-a-disk-or-nic', 'Take it back');
    const { NEW_DISK, MACHINE, NODE } = terminal.env;
    const shown = await terminal.follow('how-to/swap-a-disk-or-nic', 'Return the node to service');
    expect(shown).toMatch(new RegExp(`NIC: .* -> ${mac}.*${NEW_DISK}[^]*${NODE} uncordoned`));
    expect([server.system.hostName, server.writesTo(second).filter((write) => write === 'installed').length]).toEqual([
      NODE,
      1,
    ]);

    await hostIs((one) => conditionOf(one, 'ProtectedDisksPresent'));
    await terminal.follow('how-to/swap-a-disk-or-nic', 'After a data disk');
    expect(await terminal.follow('how-to/swap-a-disk-or-nic', 'After a disk of the RAID')).toContain(NEW_DISK);
    await terminal.follow('how-to/swap-a-disk-or-nic', 'If the RAID was not rebuilt');
    await hostIs((one) => !conditionOf(one, 'ProtectedDisksPresent') && !conditionOf(one, 'SystemDisksPresent'));

    await terminal.follow('how-to/swap-a-disk-or-nic', 'Hand the server over');
    const rootDeviceHints = { raid: { wwn: [await swapDisk(NEW_DISK), await swapDisk(second)] } };
    await kube.patch(HetznerBareMetalHost, HOST, { spec: { serviceMode: false, rootDeviceHints } });
    await kube.untilReason(HetznerBareMetalHost, HOST, 'SystemDiskReplaced');
    await terminal.follow('how-to/swap-a-disk-or-nic', 'If the system is lost');
    expect((await rehearsal.untilNodes(2)).map(({ metadata }) => metadata.name)).not.toContain(MACHINE);
    expect(await workload.kubectl(['get', 'nodes', '--output=name'])).toContain(server.system.hostName);
  });

  test.concurrent('find out why a certificate was denied', () =>
    inTurn(async () => {
      const { terminal, set, HOST } = await solo;
      await terminal.type(`data-centre add-vpn ${HOST}`);
      const found = await terminal.follow('how-to/explain-a-denied-certificate', 'Find the request');
      set({ CSR: /^(\S+) .*Denied$/m.exec(found)[1] });
      expect(await terminal.follow('how-to/explain-a-denied-certificate', 'Ask why')).toMatch(
        /Decision: +deny[^]*100\.64\.0\.7 +no [^]*Exit status 2/,
      );
      expect(await terminal.follow('how-to/explain-a-denied-certificate', 'Allow a range')).toMatch(
        /Recorded: +Denied.*\nDecision: +approve/,
      );
      expect(await terminal.type(`data-centre add-vpn ${HOST}`)).toContain('Approved');
    }));

  test.concurrent('upgrade Kubernetes on a stateful pool', async () => {
    const { rehearsal, terminal, set, kube, server, HOST } = await rehearse({ dedicated: 1 });
    const spare = rehearsal.deliverServer();
    await kube.apply(host(spare.listing, { rootDeviceHints: { rotational: false } }, { 'baremetal-pool': 'workers' }));
    const [data, { address }] = [dataOf(server), server.system.links.vlan4000];
    set({ NEW: 'v1.34.4' });

    expect(await terminal.follow('how-to/upgrade-a-stateful-pool', 'Check the pool')).toContain('"maxSurge":0');
    await terminal.follow('how-to/upgrade-kubernetes', 'Upgrade the control plane');
    await terminal.follow('how-to/upgrade-kubernetes', 'Upgrade a pool');
    await terminal.follow('how-to/upgrade-a-stateful-pool', 'Make a template that reuses hosts');
    await terminal.follow('how-to/upgrade-a-stateful-pool', 'Roll the pool out');
    const shown = await terminal.follow('how-to/upgrade-a-stateful-pool', 'Check the result');
    expect([shown.match(/v1\.34\.\d/g), rowOf(HOST, shown)]).toEqual([
      ['v1.34.4', 'v1.34.4'],
      expect.stringContaining(' provisioned '),
    ]);
    expect([installsOn(server), installsOn(spare)]).toEqual([2, 0]);
    expect([dataOf(server), server.system.links.vlan4000.address]).toEqual([data, address]);
  });

  testWith('hcloud')('grow an address range', async () => {
    const { rehearsal, terminal, kube, cloud, server } = await rehearse({ dedicated: 1 });
    await kube.until(HetznerCluster, CLUSTER, ({ status }) => status.vSwitch.cloudRange);
    expect(await terminal.follow('how-to/grow-an-address-range', 'See what is left')).toMatch(
      /10\.0\.16\.0\/24 +1 +252 [^]*"cloudRange":"10\.0\.16\.0\/24".*"onLinkRange":"10\.0\.16\.0\/20"/,
    );
    await terminal.follow('how-to/grow-an-address-range', 'Widen the range');
    await until('the old range to go', async () => (await kube.list(HetznerIPRange)).length === 1);
    await terminal.follow('how-to/grow-an-address-range', 'Move the coupling');
    expect(cloud.networks.list[0].subnets).toMatchObject([{ type: 'cloud' }, { ip_range: '10.0.16.0/22' }]);
    await terminal.follow('how-to/grow-an-address-range', 'Reinstall the earlier hosts');
    await terminal.follow('how-to/grow-an-address-range', 'Add a range');
    await rehearsal.untilNodes(2);
    expect(server.system.links.vlan4000.address).toMatch(/\/22$/);
  });

  test.concurrent('stage a sell-out', async () => {
    const { rehearsal, terminal } = await rehearse();
    const soldOut = () =>
      rehearsal.tenant.cloud.serverTypes.list.flatMap((type) =>
        type.locations.filter(({ available }) => !available).map(({ name }) => `${type.name} ${name}`),
      );
    await terminal.type('data-centre sell-out cx33 hel1');
    expect(soldOut()).toEqual(['cx33 hel1']);
    expect(await terminal.type('data-centre sell-out cx0 || true')).toContain('choose among cx23');
    await terminal.type('data-centre restock cx33');
    expect(soldOut()).toEqual([]);
  });

  test.concurrent('add a server, and retire it', async () => {
    const { rehearsal, terminal, set, kube, robot } = await rehearse();
    const [SERVER] = /\d+/.exec(await terminal.type('data-centre add-server'));
    const [server] = rehearsal.tenant.servers;
    const name = hostName(server.listing);
    expect(await terminal.follow('how-to/add-servers', 'Find the server')).toContain(SERVER);
    set({ SERVER });
    await terminal.follow('how-to/add-servers', 'Create its host');

    server.reportedHostKey = 'none';
    const reading = terminal.follow('how-to/add-servers', 'Read its hardware');
    const { message } = await kube.untilReason(HetznerBareMetalHost, name, 'RescueHostKeyUnknown');
    set({ FINGERPRINT: /SHA256:[\w+/]+/.exec(message)[0] });
    server.reportedHostKey = 'true';
    await terminal.follow('how-to/add-servers', 'Accept a rescue host key');
    expect((await reading).match(/"rota":true/g)).toHaveLength(1);
    expect(server.writesTo(wwnOf(server.listing))).toEqual([]);

    await terminal.follow('how-to/add-servers', 'Put it into the pool');
    await kube.untilReason(HetznerBareMetalHost, name, 'Available');
    expect(await terminal.follow('how-to/add-servers', 'Grow the pool')).toMatch(
      /provisioned .* 10\.0\.16\.2 +demo-dedicated-/,
    );
    expect(server.writesTo(wwnOf(server.listing, 2))).toEqual([]);

    await terminal.follow('how-to/retire-a-server', 'Cordon the host');
    await terminal.follow('how-to/retire-a-server', 'Or shrink the pool');
    await terminal.follow('how-to/retire-a-server', 'Erase the disks');
    expect(readFileSync(join(terminal.folder, `${name}-erased.yaml`), 'utf8')).toContain('reason: EraseDone');
    expect(server.writesTo(wwnOf(server.listing, 2))).toEqual(['overwritten']);
    await terminal.follow('how-to/retire-a-server', 'Delete the host');
    await until('its address to be free', async () => (await kube.list(HetznerIPAddress)).length === 0);
    expect([await kube.list(HetznerBareMetalHost), server.listing.name]).toEqual([[], '']);
    expect([...robot.vSwitches.all.values()].map(({ members }) => members.size)).toEqual([0]);
    expect(await kube.list(Machine)).toHaveLength(1);
  });

  test.concurrent('bring back a host that was quarantined, and move a machine to it', async () => {
    const { rehearsal, terminal, set, kube, HOST } = await rehearse({ dedicated: 1 });
    await terminal.type('data-centre set-aside');
    const found = await terminal.follow('how-to/bring-back-a-host', 'Find the cause');
    const [, name, WWN] = /^(\S+)\n {2}DataOnTargetDisk: .*?(0x\w+)/.exec(found);
    set({ HOST: name, WWN });
    await terminal.follow('how-to/bring-back-a-host', 'Allow a wipe');
    expect(await terminal.follow('how-to/bring-back-a-host', 'Lift the error')).toContain(' Available ');
    const [, server] = rehearsal.tenant.servers;
    expect(server.writesTo(WWN)).toEqual([]);

    set({ HOST });
    await terminal.follow('how-to/retire-a-server', 'Cordon the host');
    await terminal.follow('how-to/retire-a-server', 'Either move to a spare host');
    await terminal.follow('how-to/retire-a-server', 'Delete the host');
    await kube.untilReason(HetznerBareMetalHost, name, 'Provisioned');
    await rehearsal.untilNodes(2);
  });

  test.concurrent('switch to HCCM, and leave it', () =>
    inTurn(async () => {
      const { terminal, kube, cloud, workload } = await solo;
      const system = workload.in('kube-system');
      await workload.apply(balancedService('web'));
      const { status } = await untilServed(workload, 'web');
      await terminal.follow('how-to/use-hccm', 'Switch a live cluster');
      await terminal.follow('how-to/use-hccm', 'Configure and start it');
      await system.until(Secret, 'hcloud', (copy) => secretText(copy, 'token') === cloud.token);

      await terminal.follow('how-to/leave-hccm', 'Switch');
      await kube.untilReason(HetznerCluster, CLUSTER, 'Ready', 'TargetClusterSecretReady');
      expect(await system.list(Secret)).toEqual([]);
      expect((await untilServed(workload, 'web')).status.loadBalancer).toEqual(status.loadBalancer);
      expect(cloud.loadBalancers.list).toHaveLength(2);
    }));

  test.concurrent('run from Git, and restore a host', async () => {
    const { terminal, kube, server, HOST } = await rehearse({ dedicated: 1 });
    await terminal.follow('how-to/run-from-git', 'Collect the manifests');
    expect(await terminal.follow('how-to/run-from-git', 'Compare them with the cluster')).toBe('');
    const path = join(terminal.folder, 'cluster/hosts.yaml');
    const [manifest] = objectsIn(readFileSync(path, 'utf8'));
    expect([manifest.metadata.labels, Object.keys(manifest.spec)]).toEqual([
      { 'baremetal-pool': 'workers' },
      ['rootDeviceHints', 'serverID'],
    ]);
    manifest.metadata.annotations = { [REBOOT_ANNOTATION]: '2027-01-05' };
    writeFileSync(path, JSON.stringify(manifest));
    const boots = bootsOf(server);
    await terminal.follow('how-to/run-from-git', 'Apply them');
    await kube.untilEvent('RebootSucceeded');
    expect((await kube.untilReady(HetznerBareMetalHost, HOST)).metadata.annotations).toHaveProperty([
      REBOOT_ANNOTATION,
    ]);

    const [{ metadata }] = await kube.list(HetznerBareMetalMachine);
    const loseHost = async () => {
      await terminal.type(`data-centre lose-host ${HOST}`);
      await kube.untilReason(HetznerBareMetalMachine, metadata.name, 'HostNotFound');
    };
    await terminal.follow('how-to/back-up-and-restore', 'Save the hosts alone');
    await loseHost();
    await terminal.follow('how-to/back-up-and-restore', 'Restore one host');
    await kube.untilReady(HetznerBareMetalMachine, metadata.name);
    await loseHost();
    await kube.apply(manifest);
    await kube.untilReason(HetznerBareMetalHost, HOST, 'ServerInUse');
    await terminal.follow('how-to/back-up-and-restore', 'Keep a node that the backup does not know');
    await kube.untilReady(HetznerBareMetalMachine, metadata.name);
    expect([bootsOf(server), installsOn(server)]).toEqual([boots + 1, 1]);
  });

  test.concurrent('delete a cluster, and abandon one of its servers', async () => {
    const { terminal, set, kube, cloud } = await rehearse();
    await terminal.follow('how-to/add-servers', 'Add cloud servers');
    const { metadata } = (await kube.list(HCloudMachine)).find((one) => one.metadata.name.startsWith('demo-cloud'));
    expect(cloud.servers.list).toHaveLength(4);
    set({ MACHINE: metadata.name });
    expect(await terminal.follow('how-to/delete-a-cluster', 'Find what blocks it')).toMatch(/REASON.*MESSAGE/);
    await terminal.follow('how-to/delete-a-cluster', 'Abandon an object');
    const deletion = terminal.follow('how-to/delete-a-cluster', 'Delete the Cluster');
    expect((await kube.untilReason(HetznerCluster, CLUSTER, 'UnknownServers')).message).toContain(metadata.name);
    delete cloud.servers.named(metadata.name).labels[MACHINE_LABEL];
    await deletion;
    expect([...cloud.servers.list, ...cloud.networks.list, ...cloud.loadBalancers.list]).toMatchObject([
      { name: metadata.name },
    ]);
  });

  test.concurrent("rotate Hetzner's credentials", () =>
    inTurn(async () => {
      const { terminal, kube, cloud, robot, workload, server } = await solo;
      const digest = async () =>
        (await kube.get(HetznerCluster, CLUSTER)).metadata.annotations[TOKEN_DIGEST_ANNOTATION];
      const [boots, oldDigest] = [bootsOf(server), await digest()];
      await terminal.type('HCLOUD_TOKEN=$(data-centre new-token)');
      await terminal.follow('how-to/rotate-credentials', 'The Cloud token');
      await until('the new token to be in use', async () => (await digest()) !== oldDigest);
      expect(await terminal.type('data-centre revoke-tokens')).toContain('Revoked 1 of 2');
      expect([cloud.token, cloud.earlierTokens]).toEqual([terminal.env.HCLOUD_TOKEN, []]);

      await terminal.follow('how-to/rotate-credentials', 'The Robot password');
      await terminal.type('HETZNER_ROBOT_PASSWORD=$(data-centre new-password)');
      await terminal.follow('how-to/rotate-credentials', 'Store the new password');
      await terminal.follow('how-to/rotate-credentials', 'Retry a refused login');
      await kube.untilReady(HetznerCluster, CLUSTER);

      await terminal.type('CSI_TOKEN=$(data-centre new-token)');
      await terminal.follow('how-to/rotate-credentials', "The CSI controller's token");
      await workload
        .in('kube-system')
        .until(Secret, 'hcloud', (copy) => secretText(copy, 'token') === terminal.env.CSI_TOKEN);
      expect([bootsOf(server), robot.log.filter(({ status }) => status === 401)]).toEqual([boots, []]);
    }));

  testWith('ssh-keygen')('rotate the SSH key', () =>
    inTurn(async () => {
      const { terminal, kube, HOST } = await solo;
      await terminal.follow('how-to/rotate-credentials', 'The SSH key');
      await terminal.follow('how-to/rotate-credentials', 'Store the new key');
      await kube.untilEvent('SSHSecretUnexpectedlyModified', HOST);
      await kube.untilReady(HetznerBareMetalHost, HOST);
    }),
  );

  test.concurrent("play Hetzner's other parts", async () => {
    const { rehearsal, terminal, kube } = await rehearse();
    const { listing, history } = rehearsal.deliverServer();
    const [name, wwn] = [hostName(listing), wwnOf(listing)];
    await terminal.type(
      `data-centre fail-disk ${name} ${wwn}; data-centre switch-off ${name}; data-centre cancel ${name}`,
    );
    const shown = await terminal.follow('how-to/practise-in-the-sandbox', 'Play Hetzner');
    expect(shown).toContain(`${wwn} (SSD, failing)`);
    for (const [, command] of readFileSync('docs/how-to/practise-in-the-sandbox.md', 'utf8').matchAll(
      /[|,] `([a-z-]+)/g,
    )) {
      expect(shown).toContain(`  ${command} `);
    }
    await expect(terminal.type(`data-centre fail-disk ${name} 0xdead`)).rejects.toThrow(wwn);

    await kube.apply(host(listing), rehearsal.tenant.bareMetalMachine(name));
    await kube.untilEvent('ServerCancelled');
    await kube.untilReason(HetznerBareMetalHost, name, 'CheckDiskFailed');
    expect(history).toContain('reset power');
  });
});

// These restart the operator, and so come after the others.
describe('the operator', () => {
  test('is installed, upgraded, watched and given a registry login', async () => {
    const { terminal, set, kube, server } = await solo;
    const system = sandbox.management.admin.in('caph-system');
    const container = async () =>
      JSON.parse(await system.kubectl(['get', 'deployments', '-o=json'])).items[0].spec.template.spec.containers[0];
    const [boots, { pid }] = [bootsOf(server), sandbox.operator];
    set({
      IMAGE: 'example.com/capi-hetzner:old',
      VERSION: `v${VERSION}`,
      REGISTRY_LOGIN: 'a:b',
      REGISTRY_HOSTS: 'example.com',
    });
    await Promise.all([
      terminal.follow('how-to/install', 'Install with kubectl'),
      writeRelease(join(terminal.folder, 'out')),
    ]);
    expect(await container()).toMatchObject({ image: terminal.env.IMAGE });
    expect(await terminal.follow('how-to/configure-the-operator', 'Turn on alerts')).toMatch(
      /podmonitor[^]*prometheusrule/,
    );

    followOperatorDeployment(sandbox);
    await terminal.follow('how-to/rotate-credentials', 'The registry login');
    await terminal.follow('how-to/upgrade-the-operator', 'Upgrade with kubectl');
    expect(await terminal.follow('how-to/upgrade-the-operator', 'Check the result')).toContain(
      'successfully rolled out',
    );
    const { image, env } = await container();
    expect([image, env.map(({ name }) => name).sort()]).toEqual([
      RELEASE_IMAGE,
      ['OCI_REGISTRY_AUTH_TOKEN', 'OCI_REGISTRY_HOSTS'],
    ]);
    await kube.untilReady(HetznerCluster, CLUSTER);
    expect([sandbox.operator.pid === pid, bootsOf(server)]).toEqual([false, boots]);
  });
});
