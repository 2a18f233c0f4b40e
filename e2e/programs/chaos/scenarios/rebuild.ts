import assert from 'node:assert/strict';
import { Machine } from '../../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../../api/hetzner-bare-metal-machine.ts';
import { REMEDIATE_MACHINE_ANNOTATION } from '../../../../api/names.ts';
import { writeTree } from '../../../harness/dedicated/files.ts';
import { swapDisk } from '../../../harness/dedicated/technician.ts';
import { HostFixture } from '../../../harness/fixtures/host.ts';
import { INSTALL_IMAGE, wwnOf } from '../../../harness/manifests.ts';
import { interceptSteps } from '../steps.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: each new disk is partitioned and added once, the Machine stays, and the other two disks do not
// change.

const ON_RAID = { installImage: { ...INSTALL_IMAGE, swraid: 1 } };

/** A mirror under faults: each of its disks is swapped, the second with a power cut during its copy. */
export class RebuildScenario extends SubjectScenario {
  #fixture!: HostFixture;

  protected async runScenario(): Promise<void> {
    this.#fixture = await HostFixture.set(this.sandbox, {
      namespace: this.plan.name,
      hostSpec: ({ listing }) => ({ rootDeviceHints: { raid: { wwn: [wwnOf(listing, 0), wwnOf(listing, 1)] } } }),
    });
    const fixture = this.#fixture;
    const { tenant, kube, server, disks, hostName } = fixture;
    // Both are like the members, and one is as blank as a replacement.
    const [data, blank] = [wwnOf(server.listing, 2), wwnOf(server.listing, 3)];
    for (const wwn of [data, blank]) server.hardware.disks.push({ wwn, model: 'Micron 5300', sizeGB: 480 });
    writeTree(server.disk(data), { signature: 'ceph_bluestore', 'root/block': data });
    const others = (): unknown =>
      [data, blank].map((wwn) => [server.contentsOf(wwn), server.writesTo(wwn), server.hasBytesOn(wwn)]);
    const before = others();
    await fixture.order(ON_RAID);
    await this.untilReason(kube, HetznerBareMetalMachine, 'worker', 'Ready');
    const { uid } = (await kube.get(Machine, 'worker')).metadata;
    interceptSteps(tenant, (step) => this.meet(step));

    const first = await this.#swap(disks[0], 'swap');
    await this.#untilRebuilt([disks[1], first]);
    const finishCopy = server.disturbRecovery('hold');
    const second = await this.#swap(disks[1], 'second swap');
    await this.until('the copy', () => server.writesTo(second).includes('added to an array'));
    this.phase = 'power cut';
    await server.losePower();
    // A real server takes minutes to come back.
    await this.untilReason(kube, HetznerBareMetalHost, hostName, 'RescueSystemUnreachable');
    finishCopy();
    server.powerCycle();
    await this.#untilRebuilt([first, second]);
    const { metadata } = await kube.get(Machine, 'worker');
    assert.deepEqual([metadata.uid, metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION]], [uid, undefined]);

    this.phase = 'next install';
    await kube.delete(Machine, 'worker');
    await this.untilReason(kube, HetznerBareMetalHost, hostName, 'Available');
    await fixture.order(ON_RAID, 'next');
    await this.untilReason(kube, HetznerBareMetalMachine, 'next', 'Ready');
    assert.deepEqual((await fixture.hostState()).installedDisks, [first, second], 'the old hints missed the new disks');
    assert.deepEqual(others(), before, 'a disk outside the RAID has changed');
  }

  async #swap(wwn: string, phase: string): Promise<string> {
    const { kube, server, hostName } = this.#fixture;
    this.phase = phase;
    await this.#fixture.patchHost({ serviceMode: true });
    await this.untilReason(kube, HetznerBareMetalHost, hostName, 'ServiceMode');
    await server.powerOff();
    const replacement = swapDisk(server, wwn);
    await this.#fixture.patchHost({ serviceMode: false });
    return replacement;
  }

  /** The last of the members is the new one. */
  async #untilRebuilt(members: [string, string]): Promise<void> {
    const { kube, server, hostName } = this.#fixture;
    await this.untilReason(kube, HetznerBareMetalHost, hostName, 'Provisioned');
    await this.until('the node', () => server.system?.isKubeletRunning);
    const { installedDisks, replacedDisks } = await this.#fixture.hostState();
    assert.deepEqual([installedDisks, replacedDisks], [members, undefined], 'the new disk is not recorded');
    const writes = server.writesTo(members[1]).filter((write) => !write.includes('started for writing'));
    assert.deepEqual(writes, ['partitioned', 'added to an array'], 'a step was repeated or left out');
    assert(!server.writesTo(members[0]).slice(1).includes('partitioned'), 'the remaining disk was partitioned');
  }
}
