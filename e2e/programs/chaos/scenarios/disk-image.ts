import assert from 'node:assert/strict';
import { Machine } from '../../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../../api/hetzner-bare-metal-machine.ts';
import type { DedicatedServer } from '../../../harness/dedicated/server.ts';
import { configDriveOf, machineOf, offerToCloud, orderImage } from '../../../harness/fixtures/disk-images.ts';
import { HostFixture } from '../../../harness/fixtures/host.ts';
import { addData } from '../../../harness/fixtures/pool.ts';
import { NodeObject } from '../../../harness/kubernetes/kubelet.ts';
import { cloudMachine, wwnOf } from '../../../harness/manifests.ts';
import { interceptScripts, interceptSteps } from '../steps.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: each image is written once, a node that has joined is not taken down, and the released host keeps no
// bootstrap data.

function installsOn(server: DedicatedServer): number {
  return server.writesTo(wwnOf(server.listing)).filter((write) => write === 'installed').length;
}

/** A whole-disk image under faults: on a dedicated server, on a cloud server, and then off both. */
export class DiskImageScenario extends SubjectScenario {
  protected async runScenario(): Promise<void> {
    const fixture = await HostFixture.set(this.sandbox, { hasVSwitch: true, namespace: this.plan.name });
    const { tenant, kube, server, disks } = fixture;
    const [dedicated, cloud] = [machineOf(fixture), `cloud-${server.listing.number}`];
    const data = addData(server);
    const before = data();
    interceptSteps(tenant, (step) => this.meet(step));

    this.phase = 'dedicated';
    await orderImage(fixture, { pack: 'gzip <raw' });
    await this.untilReason(kube, HetznerBareMetalMachine, dedicated, 'Ready');
    await this.sandbox.workload.admin.get(NodeObject, `bm-${dedicated}`);
    await this.until('the node', () => server.system?.hostName === `bm-${dedicated}`);
    const boots = fixture.boots;

    this.phase = 'cloud';
    const diskImage = offerToCloud(tenant, (system) => interceptScripts(system, (step) => this.meet(step)));
    await kube.apply(cloudMachine(cloud, { imageName: undefined, diskImage }));
    await this.untilReason(kube, HCloudMachine, cloud, 'Ready');
    await this.until('the cloud node', () => tenant.servers.at(-1)?.system?.hostName === cloud);
    assert.equal(tenant.cloud.servers.list.length, 1, 'a server was created twice');
    assert.deepEqual([server, ...tenant.servers.slice(-1)].map(installsOn), [1, 1], 'an image was written twice');
    assert.deepEqual(fixture.boots, boots, 'a running node was taken down');

    this.phase = 'end';
    for (const name of [dedicated, cloud]) await kube.delete(Machine, name);
    await this.untilReason(kube, HetznerBareMetalHost, fixture.hostName, 'Available');
    await this.until('the cloud server to go', () => tenant.cloud.servers.list.length === 0);
    assert.deepEqual(configDriveOf(fixture), {}, 'a released host keeps its bootstrap data');
    assert.deepEqual([data(), server.hasBytesOn(disks[1])], [before, false], 'an unselected disk has changed');
  }
}
