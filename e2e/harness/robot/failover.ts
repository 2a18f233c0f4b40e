import { isIPv4 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Reply, Routes } from '../simulator.ts';
import { failure, ok, refuse, refuseInput, required } from './replies.ts';
import { addressesOf, type ListedServer } from './servers.ts';

export interface SimulatedFailoverIP {
  ip: string;
  netmask: string;
  /** The server that it was ordered for. */
  owner: ListedServer;
  /** A server's main address. */
  routedTo: string | null;
  /** Each routing that a call has brought about. */
  history: (string | null)[];
  isSwitching?: boolean;
}

/** How a switch goes wrong. Robot does not say what FAILOVER_NOT_COMPLETE leaves, so it may be anything. */
export type SwitchFault =
  { code: 'FAILOVER_FAILED' } | { code: 'FAILOVER_NOT_COMPLETE'; leaves: 'old' | 'new' | 'unrouted' };

function describe({ ip, netmask, owner, routedTo }: SimulatedFailoverIP): object {
  return { failover: { ip, netmask, ...addressesOf(owner), active_server_ip: routedTo } };
}

/** An account's failover addresses. Robot has no call that cancels one under /failover. */
export class FailoverIPs {
  readonly all = new Map<string, SimulatedFailoverIP>();
  /** Hetzner takes 40 to 60 s, and answers only then. A switch goes on if its caller hangs up. */
  switchMs = 100;
  /** While set, a switch does not end before this does. */
  gate?: Promise<unknown>;
  /** For the next switches, one each. */
  readonly faults: SwitchFault[] = [];
  readonly #servers: Map<number, ListedServer>;

  constructor(servers: Map<number, ListedServer>) {
    this.#servers = servers;
  }

  /** As after an order: it is listed for its owner, and routed there. */
  add(ip: string, owner: ListedServer, fields: Partial<SimulatedFailoverIP> = {}): SimulatedFailoverIP {
    const failoverIP = { ip, netmask: '255.255.255.255', owner, routedTo: owner.ipv4, history: [], ...fields };
    owner.additionalIPs.push(ip);
    this.all.set(ip, failoverIP);
    return failoverIP;
  }

  readonly routes: Routes = {
    'GET /failover': () => (this.all.size > 0 ? ok([...this.all.values()].map(describe)) : refuse(404, 'NOT_FOUND')),
    'GET /failover/{}': (_request, ip) => ok(describe(this.#find(ip))),
    'POST /failover/{}': (request, ip) => {
      const [failoverIP, to] = [this.#find(ip), required(request, 'active_server_ip')];
      if (!isIPv4(to)) refuseInput('active_server_ip');
      if (![...this.#servers.values()].some(({ ipv4 }) => ipv4 === to)) refuse(404, 'FAILOVER_NEW_SERVER_NOT_FOUND');
      if (!failoverIP.isSwitching && failoverIP.routedTo === to) refuse(409, 'FAILOVER_ALREADY_ROUTED');
      return this.#begin(failoverIP, to);
    },
    'DELETE /failover/{}': (_request, ip) => this.#begin(this.#find(ip), null),
  };

  #find(ip: string): SimulatedFailoverIP {
    return this.all.get(ip) ?? refuse(404, 'NOT_FOUND');
  }

  #begin(failoverIP: SimulatedFailoverIP, to: string | null): Reply {
    if (failoverIP.isSwitching) refuse(409, 'FAILOVER_LOCKED');
    return { ...ok(), later: this.#switch(failoverIP, to) };
  }

  async #switch(failoverIP: SimulatedFailoverIP, to: string | null): Promise<Reply> {
    failoverIP.isSwitching = true;
    const fault = this.faults.shift();
    await Promise.all([sleep(this.switchMs, undefined, { ref: false }), this.gate]);
    failoverIP.isSwitching = false;
    const leaves = fault ? ('leaves' in fault ? fault.leaves : 'old') : 'new';
    if (leaves !== 'old') {
      failoverIP.routedTo = leaves === 'new' ? to : null;
      failoverIP.history.push(failoverIP.routedTo);
    }
    return fault ? failure(500, fault.code) : ok(describe(failoverIP));
  }
}
