import assert from 'node:assert/strict';
import { Cluster, Machine } from '../../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../../api/hetzner-bare-metal-machine.ts';
import { HetznerIPAddress } from '../../../../api/hetzner-ip-address.ts';
import { REMEDIATE_MACHINE_ANNOTATION } from '../../../../api/names.ts';
import { swapNic } from '../../../harness/dedicated/technician.ts';
import { HostFixture } from '../../../harness/fixtures/host.ts';
import { addData, orderForPool, POOL } from '../../../harness/fixtures/pool.ts';
import { CLUSTER, host, machineDeployment, SSH_SPEC } from '../../../harness/manifests.ts';
import { interceptSteps } from '../steps.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: the node comes back each time on its own host, with its address and data. A repair writes to no
// disk, gives one Event, and never gives the Machine up. The spare is never touched.

/** A pool of one beside a spare host, under faults: a repair, an upgrade, a second repair with no SSH, and its end. */
export class PoolScenario extends SubjectScenario {
  #fixture!: HostFixture;

  protected async runScenario(): Promise<void> {
    this.#fixture = await HostFixture.set(this.sandbox, { hasVSwitch: true, namespace: this.plan.name });
    const { tenant, kube, server } = this.#fixture;
    const data = addData(server);
    await kube.apply(machineDeployment(POOL, 1));
    await orderForPool(tenant, 'first');
    await this.untilReason(kube, HetznerBareMetalMachine, 'first', 'Ready');
    const spare = tenant.addServer();
    await kube.apply(host(spare.listing));
    const observe = (): unknown => [data(), server.system?.links.vlan4010?.address, spare.history];
    const before = structuredClone(observe());
    interceptSteps(tenant, (step) => this.meet(step));

    await this.#repair('first', 1);
    assert.deepEqual(observe(), before, 'a repair changed the data or the address');
    this.phase = 'upgrade';
    await kube.delete(Machine, 'first');
    await orderForPool(tenant, 'second', { sshSpec: { ...SSH_SPEC, noSSHAfterInstallImage: true } });
    await this.untilReason(kube, HetznerBareMetalMachine, 'second', 'Ready');
    await this.#untilNode('second');
    assert.deepEqual(observe(), before, 'the replacement is not on its own host, with its address and data');
    await this.#repair('second', 2);
    assert.deepEqual(observe(), before, 'a repair changed the data or the address');
    await this.#end();
    assert.deepEqual(data(), (before as unknown[])[0], 'a clean-up changed the data');
  }

  async #repair(machineName: string, count: number): Promise<void> {
    const fixture = this.#fixture;
    const { kube, server, hostName } = fixture;
    const writes = fixture.diskWrites;
    this.phase = `repair ${count}`;
    await fixture.patchHost({ serviceMode: true });
    await this.untilReason(kube, HetznerBareMetalHost, hostName, 'ServiceMode');
    await server.powerOff();
    const history = [...server.history];
    swapNic(server);
    await this.operators.kill();
    await fixture.patchHost({ description: this.phase });
    await this.untilReason(kube, HetznerBareMetalHost, hostName, 'ServiceMode');
    assert.deepEqual(server.history, history, 'a server in service mode was worked on');

    await fixture.patchHost({ serviceMode: false });
    await this.untilReason(kube, HetznerBareMetalHost, hostName, 'Provisioned');
    await this.#untilNode(machineName);
    assert.deepEqual(fixture.diskWrites, writes, 'a repair wrote to a disk');
    assert.equal((await kube.events('HardwareDetailsChanged')).length, count, 'a swap did not give one Event');
    const { metadata } = await kube.get(Machine, machineName);
    assert.equal(metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION], undefined, 'the Machine was given up');
  }

  /** The host is held when its cluster goes. */
  async #end(): Promise<void> {
    const { kube, tenant, hostName } = this.#fixture;
    this.phase = 'end';
    await kube.delete(Machine, 'second');
    await this.untilReason(kube, HetznerBareMetalHost, hostName, 'HeldForPool');
    await kube.delete(Cluster, CLUSTER);
    await this.untilReason(kube, HetznerBareMetalHost, hostName, 'Available');
    await this.until('the cluster to go', async () => !(await kube.find(Cluster, CLUSTER)));
    assert.deepEqual(await kube.list(HetznerIPAddress), [], 'an address was not freed');
    const members = [...tenant.robot.vSwitches.all.values()].flatMap((vSwitch) => [...vSwitch.members]);
    assert.deepEqual(members, [], 'a membership has leaked');
  }

  async #untilNode(machineName: string): Promise<void> {
    const { server } = this.#fixture;
    const isUp = (): boolean => server.system?.hostName === `bm-${machineName}` && server.system.isKubeletRunning;
    await this.until(`the node of ${machineName}`, isUp);
  }
}
