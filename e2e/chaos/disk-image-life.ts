import assert from 'node:assert/strict';
import { Machine } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { configDriveOf, machineOf, offerToCloud, orderImage } from '../disk-images/scene.ts';
import { addData } from '../hosts/pool.ts';
import { Scene } from '../hosts/scene.ts';
import type { DedicatedServer } from '../sandbox/dedicated/server.ts';
import { NodeObject } from '../sandbox/kubernetes/kubelet.ts';
import { cloudMachine, wwnOf } from '../sandbox/manifests.ts';
import { interceptScripts, interceptSteps } from './steps.ts';
import { SubjectLife } from './subject-life.ts';

function installsOn(server: DedicatedServer): number {
  return server.writesTo(wwnOf(server.listing)).filter((write) => write === 'installed').length;
}

/** A whole-disk image under faults: on a dedicated server, on a cloud server, and then off both. */
export class DiskImageLife extends SubjectLife {
  protected async live(): Promise<void> {
    const scene = await Scene.set(this.sandbox, { hasVSwitch: true, namespace: this.plan.name });
    const { tenant, kube, server, disks } = scene;
    const [dedicated, cloud] = [machineOf(scene), `cloud-${server.listing.number}`];
    const data = addData(server);
    const before = data();
    interceptSteps(tenant, (step) => this.meet(step));

    this.phase = 'dedicated';
    await orderImage(scene, { pack: 'gzip <raw' });
    await this.untilReason(kube, HetznerBareMetalMachine, dedicated, 'Ready');
    await this.sandbox.workload.admin.get(NodeObject, `bm-${dedicated}`);
    await this.until('the node', () => server.system?.hostName === `bm-${dedicated}`);
    const boots = scene.boots;

    this.phase = 'cloud';
    const diskImage = offerToCloud(tenant, (system) => interceptScripts(system, (step) => this.meet(step)));
    await kube.apply(cloudMachine(cloud, { imageName: undefined, diskImage }));
    await this.untilReason(kube, HCloudMachine, cloud, 'Ready');
    await this.until('the cloud node', () => tenant.servers.at(-1)?.system?.hostName === cloud);
    assert.equal(tenant.cloud.servers.list.length, 1, 'a server was created twice');
    assert.deepEqual([server, ...tenant.servers.slice(-1)].map(installsOn), [1, 1], 'an image was written twice');
    assert.deepEqual(scene.boots, boots, 'a running node was taken down');

    this.phase = 'end';
    for (const name of [dedicated, cloud]) await kube.delete(Machine, name);
    await this.untilReason(kube, HetznerBareMetalHost, scene.hostName, 'Available');
    await this.until('the cloud server to go', () => tenant.cloud.servers.list.length === 0);
    assert.deepEqual(configDriveOf(scene), {}, 'a released host keeps its bootstrap data');
    assert.deepEqual([data(), server.hasBytesOn(disks[1])], [before, false], 'an unselected disk has changed');
  }
}
