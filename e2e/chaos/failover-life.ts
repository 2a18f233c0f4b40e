import assert from 'node:assert/strict';
import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { FailoverScene, type Plane } from '../failover/scene.ts';
import type { DedicatedServer } from '../sandbox/dedicated/server.ts';
import { CLUSTER } from '../sandbox/manifests.ts';
import { interceptSteps } from './steps.ts';
import { SubjectLife } from './subject-life.ts';

/** Long enough for the next operator to start while Robot is still switching. */
const SWITCH_MS = 3000;

/** A failover address under faults: the first control plane, its death, the release of the next, and the end. */
export class FailoverLife extends SubjectLife {
  #scene!: FailoverScene;

  protected async live(): Promise<void> {
    const scene = await FailoverScene.set(this.sandbox, this.plan.name);
    this.#scene = scene;
    const { tenant, kube, failoverIP } = scene;
    const { failoverIPs } = tenant.robot;
    const bystander = failoverIPs.add(this.sandbox.surroundings.nextAddress(), tenant.listServer());
    const servers = [tenant.addServer(), tenant.addServer(), tenant.addServer()] as const;
    failoverIPs.switchMs = SWITCH_MS;
    // Other lives strike the installs.
    interceptSteps(tenant, (step) =>
      step.name.includes(' /failover') || this.phase === 'upgrade' ? this.meet(step) : step.proceed(),
    );

    await kube.apply(scene.manifests());
    const first = await this.#install(servers[0]);
    await this.#untilWith(first);
    await scene.markInitialized();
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
    assert(scene.calls.length <= 2 * failoverIP.history.length, `a move took over two calls: ${scene.calls.join()}`);
    assert.deepEqual([bystander.history, tenant.cloud.log], [[], []], 'another address, or the cloud, was touched');
  }

  async #install(server: DedicatedServer): Promise<Plane> {
    const plane = await this.#scene.install(server);
    await this.untilReason(this.#scene.kube, HetznerBareMetalMachine, plane.name, 'Ready');
    plane.api.state = 'answering';
    return plane;
  }

  async #untilWith({ host }: Plane): Promise<void> {
    await this.until(`the address to be with ${host}`, async () => {
      const { status } = await this.#scene.kube.get(HetznerCluster, CLUSTER);
      return status?.controlPlaneFailoverIP?.host === host;
    });
  }
}
