import assert from 'node:assert/strict';
import { join } from 'node:path';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerIPAddress } from '../../api/hetzner-ip-address.ts';
import { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { readText } from '../sandbox/dedicated/files.ts';
import type { HybridCluster } from '../sandbox/hybrid.ts';
import { hostName, wwnOf } from '../sandbox/manifests.ts';
import { Bystanders } from './bystanders.ts';

/** The requests that nodes file for addresses that are not theirs. */
export const LIE = 'lie-';

const CREDENTIALS = ['etc/kubernetes/kubelet.conf', 'var/lib/cloud/seed/nocloud-net/user-data'];

function assertDistinct(what: string, values: unknown[]): void {
  const given = values.filter(Boolean);
  assert.equal(new Set(given).size, given.length, `${what} was given twice: ${given.join(', ')}`);
}

/** What must hold of a hybrid cluster, whatever befalls its operator. A broken invariant throws. */
export class Invariants {
  readonly #hybrid: HybridCluster;
  readonly #bystanders: Bystanders;
  /** By kind, so that one which is made, deleted and made again counts twice. */
  readonly #everSeen: Record<string, Set<number>> = {};

  constructor(hybrid: HybridCluster) {
    this.#hybrid = hybrid;
    this.#bystanders = new Bystanders(hybrid.tenant, hybrid.cloudMachines[0]);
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
      assert(seen.size <= this.#wanted(kind), `${seen.size} ${kind} were created`);
    }
    assert.deepEqual(this.#bystanders.harm(this.#hybrid.tenant), [], 'a foreign resource was written to');
    for (const server of this.#hybrid.servers) {
      const [root, other] = [0, 1].map((index) => server.writesTo(wwnOf(server.listing, index)));
      assert.deepEqual(other, [], 'the wrong disk was written to');
      assert((root ?? []).filter((write) => write === 'installed').length <= 1, 'a host was installed twice');
    }
  }

  /** Holds at every moment too, but needs the API servers. */
  async checkKubernetes(): Promise<void> {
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
