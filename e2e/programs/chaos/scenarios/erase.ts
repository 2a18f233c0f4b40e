import assert from 'node:assert/strict';
import { HetznerBareMetalHost } from '../../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../../api/hetzner-bare-metal-machine.ts';
import { ERASE_ANNOTATION } from '../../../../api/names.ts';
import { writeTree } from '../../../harness/dedicated/files.ts';
import { holdErase, isEraseHeld, writeSecret } from '../../../harness/dedicated/secrets-on-disks.ts';
import { HostFixture } from '../../../harness/fixtures/host.ts';
import { addData } from '../../../harness/fixtures/pool.ts';
import { host, wwnOf } from '../../../harness/manifests.ts';
import { interceptSteps } from '../steps.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: an NVMe, a SATA and a frozen disk are each erased once, with one Event, before the host goes. Its
// protected disk and another host's disks never change.

/**
 * Under faults: a host of another cluster is cleared and installed, and then retired. Its erase comes from Git, meets a
 * restart of the rescue system, and holds up the host's deletion.
 */
export class EraseScenario extends SubjectScenario {
  protected async runScenario(): Promise<void> {
    const fixture = await HostFixture.set(this.sandbox, { namespace: this.plan.name });
    const { tenant, kube, server, hostName } = fixture;
    const wwns = [0, 1, 2, 3].map((index) => wwnOf(server.listing, index));
    const [system = '', spared = '', nvme = '', ata = ''] = wwns;
    server.hardware.disks = wwns.map((wwn) => ({ wwn, model: 'Micron 5300', sizeGB: 40 }));
    writeTree(server.disk(nvme), { nvme: '2 4' });
    writeTree(server.disk(ata), { ata: '' });
    const neighbour = tenant.addServer();
    await kube.apply(host(neighbour.listing, { cordoned: true }));
    const bystanders = [addData(neighbour), () => [...neighbour.history], () => server.writesTo(spared)];
    bystanders.push(writeSecret(server, spared));
    const before = bystanders.map((observe) => observe());
    const remains = writeSecret(server, system);
    const status = { hetznerClusterRef: '', servedCluster: 'old', installedDisks: [system] };
    await fixture.patchHost({ protectedDisks: [spared], status });
    interceptSteps(tenant, (step) => this.meet(step));

    this.phase = 'change of cluster';
    await fixture.order();
    await this.untilReason(kube, HetznerBareMetalMachine, 'worker', 'Ready');
    assert.equal(remains(), 0, "another cluster's remains are left");
    assert.deepEqual(server.writesTo(system), ['wiped', 'wiped', 'installed'], 'a disk was cleared twice');

    this.phase = 'erase';
    const secrets = [system, nvme, ata].map((wwn) => writeSecret(server, wwn));
    const goOn = holdErase(server, ata);
    const manifest = host(server.listing, { cordoned: true });
    const metadata = { ...manifest.metadata, annotations: { [ERASE_ANNOTATION]: 'all' } };
    const flags = ['--server-side', '--force-conflicts', '--filename=-'];
    await kube.kubectl(['apply', ...flags], JSON.stringify({ ...manifest, metadata }));
    await kube.delete(HetznerBareMetalHost, hostName);
    await fixture.deleteMachine();
    await this.until('two disks to be done', async () => {
      const { erase } = await fixture.hostState();
      return isEraseHeld(server) && erase?.disks.filter(({ erasedAt }) => erasedAt).length === 2;
    });

    this.phase = 'restart';
    await server.powerOff();
    goOn();
    server.bootUnknownSystem();
    await this.until('the host to go', async () => !(await kube.find(HetznerBareMetalHost, hostName)));

    assert.deepEqual(
      secrets.map((count) => count()),
      [0, 0, 0],
      'the host has gone with its data',
    );
    // A clean-up whose reply is lost is done again from rescue, which wipes.
    const ofSystem = server.writesTo(system).filter((write) => !['wiped', 'installed'].includes(write));
    const erasures = [ofSystem, server.writesTo(nvme), server.writesTo(ata)];
    assert.deepEqual(erasures, [['overwritten'], ['formatted with ses=2'], ['security-erase']], 'not erased once');
    const events = await Promise.all(['DiskErased', 'EraseDone'].map((reason) => kube.events(reason)));
    assert.deepEqual([events[0]?.length, events[1]?.length], [3, 1], 'an Event is missing or was sent twice');
    assert.deepEqual(
      bystanders.map((observe) => observe()),
      before,
      "a protected disk, or another host's, has changed",
    );
  }
}
