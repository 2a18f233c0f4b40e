import assert from 'node:assert/strict';
import { Machine } from '../../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../../api/hcloud-machine.ts';
import { cloudMachine, sharingCluster } from '../../../harness/manifests.ts';
import type { Reply } from '../../../harness/simulator.ts';
import type { Tenant } from '../../../harness/tenant.ts';
import { interceptSteps, type Step } from '../steps.ts';
import { CLOUD_LIMIT } from './cluster.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: each machine buys one server, reports its location, and leaves none.

const SPEC = { type: undefined, typeRequirements: { minCores: 4 }, fallbackLocations: ['nbg1', 'hel1'] };
const LOCATIONS = ['fsn1', ...SPEC.fallbackLocations];

/**
 * Machines whose own location is sold out. As soon as one has a server, that location sells out and the others are
 * restocked, so a create that is repeated goes to another location than the first.
 */
export class SellOutScenario extends SubjectScenario {
  /** A sell-out is remembered for this long. */
  protected override readonly flags = ['--sync-period=3s'];
  readonly #everSeen = new Set<number>();
  #tenant!: Tenant;

  protected async runScenario(): Promise<void> {
    this.#tenant = await this.sandbox.addTenant(this.plan.name);
    const { kube, cloud } = this.#tenant;
    cloud.limit = cloud.remaining = CLOUD_LIMIT;
    await kube.apply(sharingCluster());
    interceptSteps(this.#tenant, (step) => this.#observe(step));

    for (const [index, location] of SPEC.fallbackLocations.entries()) {
      this.phase = `only ${location} has stock`;
      this.#stock((each) => each === location);
      await kube.apply(cloudMachine(location, SPEC));
      await this.untilReason(kube, HCloudMachine, location, 'Ready');
      const { spec, status } = await kube.get(HCloudMachine, location);
      const server = cloud.servers.named(location);
      assert.equal(this.#everSeen.size, index + 1, 'a machine has bought two servers');
      assert.deepEqual([spec.providerID, status?.region], [`hcloud://${server?.id}`, server?.location.name]);
      assert.notEqual(status?.region, 'fsn1');
    }

    this.phase = 'delete';
    for (const name of SPEC.fallbackLocations) await kube.delete(Machine, name);
    await this.until('the machines to go', async () => (await kube.list(HCloudMachine)).length === 0);
    assert.deepEqual(cloud.servers.list, [], 'a server has leaked');
  }

  #stock(hasStock: (location: string) => boolean): void {
    const { serverTypes } = this.#tenant.cloud;
    for (const { name } of serverTypes.list)
      for (const location of LOCATIONS) serverTypes.setAvailable(name, hasStock(location), location);
  }

  #observe(step: Step): Promise<Reply> {
    const proceed = async (): Promise<Reply> => {
      const reply = await step.proceed();
      for (const { id, location } of this.#tenant.cloud.servers.list) {
        if (!this.#everSeen.has(id)) this.#stock((each) => each !== location.name);
        this.#everSeen.add(id);
      }
      return reply;
    };
    return this.meet({ ...step, proceed });
  }
}
