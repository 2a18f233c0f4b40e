import assert from 'node:assert/strict';
import { Cluster } from '../../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../../api/hcloud-machine.ts';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import type { SimulatedServer } from '../../../harness/cloud/model.ts';
import { counts } from '../../../harness/fixtures/cluster.ts';
import { activeIn, gatewaysIn, PRIVATE, untilGateways, withGateways } from '../../../harness/fixtures/nat.ts';
import { CLUSTER, cloudMachine, cluster } from '../../../harness/manifests.ts';
import type { Reply } from '../../../harness/simulator.ts';
import type { Tenant } from '../../../harness/tenant.ts';
import { NAMESAKE } from '../bystanders.ts';
import { Mishaps } from '../mishaps.ts';
import { interceptSteps, type Step } from '../steps.ts';
import { CLOUD_LIMIT, PHASE_TIMEOUT_MS } from './cluster.ts';
import { SubjectScenario } from './subject.ts';

// What must hold: no address is lost or created twice, and no gateway is without its firewall. The gateway in use is
// not touched while it works. Only the named address and another cluster's gateway are left.

const SYNC_PERIOD_S = 3;
const ROLE = { 'capi.syself.com/role': 'nat-gateway' };

/** Two NAT gateways, one at an address that the user has named: built, broken, deleted by hand, changed and removed. */
export class NatScenario extends SubjectScenario {
  protected override readonly flags = [`--sync-period=${SYNC_PERIOD_S}s`, '--reboot-timeout=30s'];
  #tenant!: Tenant;
  #mishaps!: Mishaps;
  #foreignIDs: number[] = [];
  /** Every address that the cluster has created or a gateway has had. */
  readonly #addresses = new Set<string>();
  #violation?: Error;

  protected async runScenario(): Promise<void> {
    const [tenant, stranger] = [await this.sandbox.addTenant(this.plan.name), await this.sandbox.addTenant()];
    const { kube, cloud } = tenant;
    this.#tenant = tenant;
    cloud.limit = cloud.remaining = CLOUD_LIMIT;
    const labels = { ...NAMESAKE, ...ROLE };
    const foreignIP = cloud.primaryIPs.add({ name: 'bystander', location: 'fsn1', labels });
    const foreign = cloud.servers.add({ name: 'bystander', labels, public_net: { ipv4: foreignIP.id } });
    const named = cloud.primaryIPs.add({ name: 'allow-listed', location: 'nbg1', auto_delete: true });
    this.#foreignIDs = [foreignIP.id, foreign.id];
    const fixture = { tenant, stranger, operators: this.operators, backups: [] as HetznerCluster[] };
    this.#mishaps = new Mishaps(this.plan, fixture, this.story, SYNC_PERIOD_S * 1000);
    interceptSteps(tenant, (step) => this.#observe(step));

    await kube.apply(cluster(withGateways({ replicas: 2, primaryIPs: [named.name] })), cloudMachine('a', PRIVATE));
    // From before the gateways, so a restore loses their part of the ledger.
    await this.until('the network', () => cloud.networks.list[0]);
    fixture.backups.push(await kube.get(HetznerCluster, CLUSTER));
    await this.#untilWhole();
    await this.untilReason(kube, HCloudMachine, 'a', 'Ready');

    await this.#lose('death', (server) => cloud.servers.natGateways.breakDown(server));
    await this.#lose('deletion by hand', (server) => cloud.servers.remove(server));

    this.phase = 'new type';
    await this.until('two gateways of the new type', async () => {
      // A restore may undo it.
      await kube.patch(HetznerCluster, CLUSTER, { spec: { hcloudNetwork: { natGateway: { type: 'cx33' } } } });
      return this.#ours.filter(({ server_type }) => server_type.name === 'cx33').length === 2;
    });
    await this.#untilWhole();

    this.phase = 'end';
    await kube.delete(Cluster, CLUSTER);
    await this.until('the cluster to go', async () => !(await kube.find(HetznerCluster, CLUSTER)));
    await this.#mishaps.calm;
    if (this.#violation) throw this.#violation;
    assert.deepEqual([cloud.servers.list, counts(cloud)], [[foreign], [0, 0, 0, 0]], 'something has leaked');
    assert.deepEqual(cloud.primaryIPs.list, [foreignIP, named], 'an address has leaked, or has been lost');
    assert.deepEqual([named.labels, stranger.cloud.writes], [{}, []]);
  }

  get #ours(): SimulatedServer[] {
    return gatewaysIn(this.#tenant.cloud).filter(({ id }) => !this.#foreignIDs.includes(id));
  }

  async #lose(phase: string, strike: (server: SimulatedServer) => void): Promise<void> {
    const { cloud } = this.#tenant;
    const lost = await this.until('an active gateway', () => activeIn(cloud));
    this.phase = phase;
    strike(lost);
    await this.until('its deletion', () => !cloud.servers.all.has(lost.id));
    await this.#untilWhole();
  }

  async #untilWhole(): Promise<void> {
    await untilGateways(this.#tenant, 2, PHASE_TIMEOUT_MS);
    await this.#mishaps.calm;
    await untilGateways(this.#tenant, 2, PHASE_TIMEOUT_MS);
    if (this.#violation) throw this.#violation;
    const { status } = await this.#tenant.kube.get(HetznerCluster, CLUSTER);
    assert.deepEqual(new Set(status?.egressIPs), this.#addresses, 'the egress addresses have changed');
  }

  async #observe(step: Step): Promise<Reply> {
    await this.#mishaps.strike(step, this.phase);
    const checked = async (): Promise<Reply> => {
      this.#check(() => this.#checkBefore(step));
      const reply = await step.proceed();
      this.#check(() => this.#checkAfter());
      return reply;
    };
    return this.meet({ ...step, proceed: checked });
  }

  #check(assertions: () => void): void {
    try {
      assertions();
    } catch (error) {
      this.#violation ??= error as Error;
    }
  }

  #checkBefore({ isWrite, name }: Step): void {
    const { cloud } = this.#tenant;
    assert(!isWrite || !this.#foreignIDs.some((id) => name.includes(`/${id}`)), `a foreign resource met ${name}`);
    const active = activeIn(cloud);
    if (this.phase === 'end' || !active || !cloud.servers.natGateways.isAnswering(active)) return;
    assert(!isWrite || !name.includes(` /servers/${active.id}`), `the gateway in use met ${name}`);
    assert(!name.includes('delete_route') || this.phase === 'new type', 'the route left a gateway that works');
  }

  #checkAfter(): void {
    const { cloud } = this.#tenant;
    const lasting = cloud.primaryIPs.list.filter(({ id }) => !this.#foreignIDs.includes(id)).map(({ ip }) => ip);
    for (const ip of lasting) this.#addresses.add(ip);
    assert(this.#addresses.size <= 2, 'a third address was created');
    assert(this.phase === 'end' || lasting.length === this.#addresses.size, 'an address was lost');
    for (const server of this.#ours) assert(cloud.firewalls.on(server).length > 0, 'a gateway has no firewall');
  }
}
