import assert from 'node:assert/strict';
import { join } from 'node:path';
import { Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerIPAddress } from '../../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../../api/hetzner-ip-range.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import type { KubeObject } from '../../../operator/objects.ts';
import { readText, writeTree } from '../../harness/dedicated/files.ts';
import type { DedicatedServer } from '../../harness/dedicated/server.ts';
import type { HybridCluster } from '../../harness/hybrid.ts';
import { hostName, wwnOf } from '../../harness/manifests.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { Bystanders } from './bystanders.ts';

/** The requests that nodes file for addresses that are not theirs. */
export const LIE = 'lie-';

const CREDENTIALS = ['etc/kubernetes/kubelet.conf', 'var/lib/cloud/seed/nocloud-net/user-data'];

function assertDistinct(what: string, values: unknown[]): void {
  const given = values.filter(Boolean);
  assert.equal(new Set(given).size, given.length, `${what} was given twice: ${given.join(', ')}`);
}

function dataDiskOf(server: DedicatedServer): unknown {
  const wwn = wwnOf(server.listing, 1);
  return [server.contentsOf(wwn), server.writesTo(wwn)];
}

function upheavalsOf(server: DedicatedServer): string[] {
  // A host with no SSH is provisioned before its first boot, so that one does not count.
  const boots = server.history.filter((entry) => entry.startsWith('boot'));
  const isFirst = (boot: string, index: number): boolean => boot === 'boot installed' && boots[index - 1] !== boot;
  return [...boots.filter((boot, index) => !isFirst(boot, index)), ...server.writesTo(wwnOf(server.listing))];
}

/** What must hold of a hybrid cluster, whatever befalls its operator. A broken invariant throws. */
export class Invariants {
  readonly #hybrid: HybridCluster;
  readonly #bystanders: Bystanders;
  /** By kind, so that one which is made, deleted and made again counts twice. */
  readonly #everSeen: Record<string, Set<number>> = {};
  /** The dedicated machines that have been provisioned, and what had been done to each one's server by then. */
  readonly #running = new Map<string, { server: DedicatedServer; upheavals: string[] }>();
  readonly #leaving = new Set<string>();
  readonly #dataDisks: unknown[];
  readonly #strangers: Tenant[] = [];
  #spareResources = 0;
  #spareInstalls = 0;
  #hasLostRecords = false;

  constructor(hybrid: HybridCluster) {
    this.#hybrid = hybrid;
    this.#bystanders = new Bystanders(hybrid.tenant, hybrid.cloudMachines[0]);
    for (const server of hybrid.servers) {
      writeTree(server.disk(wwnOf(server.listing, 1)), { signature: 'LVM2_member:ceph/osd ceph_bluestore' });
    }
    this.#dataDisks = hybrid.servers.map(dataDiskOf);
  }

  /** Nothing may ever be written to this tenant's accounts. */
  guard(stranger: Tenant): void {
    this.#strangers.push(stranger);
  }

  /** A create that fails late may be repeated. */
  allowAnotherResource(): void {
    this.#spareResources++;
  }

  /** An install that has lost its record before it was finished may begin again. */
  expectLostRecord(): void {
    this.#hasLostRecords = true;
    this.#spareInstalls++;
  }

  expectReplacement(machineName: string): void {
    this.#leaving.add(machineName);
    this.#running.delete(machineName);
    this.allowAnotherResource();
    this.#spareInstalls++;
  }

  machineRunningOn(server: DedicatedServer): string | undefined {
    return [...this.#running].find(([, node]) => node.server === server)?.[0];
  }

  checkMayBeGivenUp(machineName: string): void {
    assert(!this.#running.has(machineName), `the running node of ${machineName} was given up`);
  }

  get hasLostRecords(): boolean {
    return this.#hasLostRecords;
  }

  get vSwitchID(): number | undefined {
    return this.#ours.vSwitches?.[0];
  }

  get hasResourcesInBothAccounts(): boolean {
    const { networks = [], vSwitches = [] } = this.#ours;
    return networks.length > 0 && vSwitches.length > 0;
  }

  /** Once a host says that it is paused, by itself or with this object, its server is sent nothing. */
  async checkPause(paused: KubeObject, spell: () => Promise<void>): Promise<void> {
    const { tenant, servers } = this.#hybrid;
    const isHeld = async (server: DedicatedServer): Promise<boolean> => {
      const host = await tenant.kube.get(HetznerBareMetalHost, hostName(server.listing));
      const names = [host.metadata.name, host.spec.consumerRef?.name, host.metadata.labels?.[CLUSTER_NAME_LABEL]];
      return names.includes(paused.metadata.name) && conditionOf(host, 'Paused')?.status === 'True';
    };
    const sentTo = ({ history }: DedicatedServer): string[] => history.filter((entry) => /^(run|reset)/.test(entry));
    await spell();
    const held = await Promise.all(servers.map(async (server) => ((await isHeld(server)) ? [server] : [])));
    const before = held.flat().map(sentTo);
    await spell();
    assert.deepEqual(held.flat().map(sentTo), before, 'a paused host was worked on');
  }

  /** The IDs of our resources at Hetzner, by kind. */
  get #ours(): Record<string, number[]> {
    const { cloud, robot } = this.#hybrid.tenant;
    const { servers, networks, loadBalancers, firewalls, placementGroups } = cloud;
    const vSwitches = { list: [...robot.vSwitches.all.values()].filter(({ isCancelled }) => !isCancelled) };
    const kinds = Object.entries({ servers, networks, loadBalancers, firewalls, placementGroups, vSwitches });
    const isOurs = (id: number): boolean => !this.#bystanders.ids.includes(id);
    return Object.fromEntries(kinds.map(([kind, { list }]) => [kind, list.map(({ id }) => id).filter(isOurs)]));
  }

  #wanted(kind: string): number {
    return kind === 'servers' ? this.#hybrid.cloudMachines.length : 1;
  }

  /** Holds at every moment. */
  checkHetzner(): void {
    for (const [kind, ids] of Object.entries(this.#ours)) {
      const seen = new Set([...(this.#everSeen[kind] ?? []), ...ids]);
      this.#everSeen[kind] = seen;
      assert(seen.size <= this.#wanted(kind) + this.#spareResources, `${seen.size} ${kind} were created`);
      assert(ids.length <= this.#wanted(kind), `there are ${ids.length} ${kind}`);
    }
    const misdirected = this.#strangers.flatMap(({ cloud, robot }) => [...cloud.writes, ...robot.writes]);
    assert.deepEqual(
      misdirected.map(({ line }) => line),
      [],
      'another account was written to',
    );
    assert.deepEqual(this.#hybrid.servers.map(dataDiskOf), this.#dataDisks, 'an unselected disk has changed');
    for (const [name, { server, upheavals }] of this.#running) {
      assert.deepEqual(upheavalsOf(server), upheavals, `the running node of ${name} was reinstalled or taken down`);
    }
    assert.deepEqual(this.#bystanders.harm(this.#hybrid.tenant), [], 'a foreign resource was written to');
    for (const server of this.#hybrid.servers) {
      const installs = server.writesTo(wwnOf(server.listing)).filter((write) => write === 'installed');
      assert(installs.length <= 1 + this.#spareInstalls, 'a host was installed twice');
    }
  }

  /** Holds at every moment too, but needs the API servers. */
  async checkKubernetes(): Promise<void> {
    await this.#noteRunningNodes();
    this.checkHetzner();
    const specs = (await this.#hybrid.tenant.kube.list(HetznerBareMetalHost)).map(({ spec }) => spec);
    assertDistinct(
      'A machine',
      specs.map(({ consumerRef }) => consumerRef?.name),
    );
    assertDistinct(
      'An address',
      specs.map(({ status }) => status?.vSwitch?.ip),
    );
    for (const { metadata, status } of await this.#hybrid.certificateRequests()) {
      const [decision] = status?.conditions ?? [];
      const wrong = metadata.name.startsWith(LIE) ? 'Approved' : 'Denied';
      assert.notEqual(decision?.type, wrong, `CSR ${metadata.name} was wrongly decided: ${decision?.message}`);
    }
  }

  async #noteRunningNodes(): Promise<void> {
    const { tenant, servers, dedicatedMachines } = this.#hybrid;
    const machines = await tenant.kube.list(Machine);
    for (const name of dedicatedMachines) {
      const machine = machines.find(({ metadata }) => metadata.name === name);
      if (!machine) this.#leaving.delete(name);
      const server = servers.find(({ listing }) => machine?.spec.providerID === `hcloud://bm-${listing.number}`);
      if (!server || this.#leaving.has(name) || this.#running.has(name) || machine?.metadata.deletionTimestamp)
        continue;
      this.#running.set(name, { server, upheavals: upheavalsOf(server) });
    }
  }

  async checkBuilt(): Promise<void> {
    const { tenant, servers } = this.#hybrid;
    for (const [kind, ids] of Object.entries(this.#ours)) assert.equal(ids.length, this.#wanted(kind), kind);
    const records = await tenant.kube.list(HetznerIPAddress);
    assert.equal(records.length, servers.length, 'an address record has leaked');
    for (const { listing, system, history } of servers) {
      const { spec } = await tenant.kube.get(HetznerBareMetalHost, hostName(listing));
      const addresses = Object.values(system?.links ?? {}).map(({ address }) => address);
      assert.deepEqual(addresses, [`${spec.status?.vSwitch?.ip}/24`], 'a node does not have its recorded address');
      assert.equal(system?.hostName, `bm-${spec.consumerRef?.name}`, "a server runs another machine's system");
      assert.equal(
        history.findLast((entry) => entry.startsWith('boot')),
        'boot installed',
      );
    }
  }

  async checkGone(): Promise<void> {
    const { tenant, servers } = this.#hybrid;
    for (const [kind, ids] of Object.entries(this.#ours)) assert.deepEqual(ids, [], `${kind} have leaked`);
    assert.deepEqual(await tenant.kube.list(HetznerIPAddress), [], 'an address was not freed');
    assert.deepEqual(await tenant.kube.list(HetznerIPRange), [], 'a range has leaked');
    for (const server of servers) {
      const { metadata, spec } = await tenant.kube.get(HetznerBareMetalHost, hostName(server.listing));
      const holds = [
        spec.consumerRef,
        spec.status?.provisioningState,
        spec.status?.errorType,
        metadata.finalizers?.[0],
      ];
      assert.deepEqual(holds.filter(Boolean), [], 'a host is not free');
      const root = join(server.disk(wwnOf(server.listing)), 'root');
      assert(!server.system?.isKubeletRunning, 'a kubelet still runs');
      for (const path of CREDENTIALS) assert.equal(readText(root, path), undefined, `a released host keeps ${path}`);
    }
  }
}
