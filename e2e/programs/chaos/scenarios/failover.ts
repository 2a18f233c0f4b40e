import assert from 'node:assert/strict';
import { Cluster, Machine } from '../../../../api/cluster-api.ts';
import { HetznerBareMetalMachine } from '../../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import type { DedicatedServer } from '../../../harness/dedicated/server.ts';
import { FailoverFixture, type Plane } from '../../../harness/fixtures/failover.ts';
import { CLUSTER } from '../../../harness/manifests.ts';
import { interceptSteps } from '../steps.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: the address makes exactly four moves, in at most two calls each, and ends unrouted. No control plane
// is cleaned up while it has the address, and the account's other address does not move.

/** Long enough for the next operator to start while Robot is still switching. */
const SWITCH_MS = 3000;

/** A failover address under faults: the first control plane, its death, the release of the next, and the end. */
export class FailoverScenario extends SubjectScenario {
  #fixture!: FailoverFixture;

  protected async runScenario(): Promise<void> {
    const fixture = await FailoverFixture.set(this.sandbox, this.plan.name);
    this.#fixture = fixture;
    const { tenant, kube, failoverIP } = fixture;
    const { failoverIPs } = tenant.robot;
    const bystander = failoverIPs.add(this.sandbox.surroundings.nextAddress(), tenant.listServer());
    const servers = [tenant.addServer(), tenant.addServer(), tenant.addServer()] as const;
    failoverIPs.switchMs = SWITCH_MS;
    // Other scenarios strike the installs.
    interceptSteps(tenant, (step) =>
      step.name.includes(' /failover') || this.phase === 'upgrade' ? this.meet(step) : step.proceed(),
    );

    await kube.apply(fixture.manifests());
    const first = await this.#install(servers[0]);
    await this.#untilWith(first);
    await fixture.markInitialized();
    const [second, third] = [await this.#install(servers[1]), await this.#install(servers[2])];

    this.phase = 'death';
    second.api.state = 'refusing';
    first.api.state = 'silent';
    await this.#untilWith(third);

    this.phase = 'upgrade';
    second.api.state = 'answering';
    await kube.delete(Machine, third.name);
    await this.until('the clean-up', () => !servers[2].system?.isKubeletRunning);
    assert.equal(failoverIP.routedTo, second.ip, 'a control plane was cleaned up while it had the address');
    await this.until('the Machine to go', async () => !(await kube.find(Machine, third.name)));

    this.phase = 'end';
    await kube.delete(Cluster, CLUSTER);
    await this.until('the cluster to go', async () => !(await kube.find(HetznerCluster, CLUSTER)));
    assert.deepEqual(failoverIP.history, [first.ip, third.ip, second.ip, null], 'the address went another way');
    assert(
      fixture.calls.length <= 2 * failoverIP.history.length,
      `a move took over two calls: ${fixture.calls.join()}`,
    );
    assert.deepEqual([bystander.history, tenant.cloud.log], [[], []], 'another address, or the cloud, was touched');
  }

  async #install(server: DedicatedServer): Promise<Plane> {
    const plane = await this.#fixture.install(server);
    await this.untilReason(this.#fixture.kube, HetznerBareMetalMachine, plane.name, 'Ready');
    plane.api.state = 'answering';
    return plane;
  }

  async #untilWith({ host }: Plane): Promise<void> {
    await this.until(`the address to be with ${host}`, async () => {
      const { status } = await this.#fixture.kube.get(HetznerCluster, CLUSTER);
      return status?.controlPlaneFailoverIP?.host === host;
    });
  }
}
