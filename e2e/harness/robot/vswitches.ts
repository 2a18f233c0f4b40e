import type { Request, Routes } from '../simulator.ts';
import { listIn, ok, refuse, refuseInput, required } from './replies.ts';
import { addressesOf, type ListedServer } from './servers.ts';

interface Subnet {
  ip: string;
  mask: number;
  gateway: string;
}

export interface SimulatedVSwitch {
  id: number;
  name: string;
  vlan: number;
  isCancelled: boolean;
  /** Each member's status, by server number. */
  members: Map<number, string>;
  publicSubnets: Subnet[];
  cloudNetworks: (Subnet & { id: number })[];
}

const MAX_MEMBERS = 100;
const MAX_PER_SERVER = 5;
let lastID = 61_000;

/** An account's vSwitches. A change takes time, and the whole vSwitch refuses others meanwhile. */
export class VSwitches {
  readonly all = new Map<number, SimulatedVSwitch>();
  changeMs = 300;
  /** Live replies have also said `processing`. */
  pendingStatus = 'in process';
  /** Servers whose joining or leaving ends in `failed`. */
  readonly failingServers = new Set<number>();
  readonly #servers: Map<number, ListedServer>;

  constructor(servers: Map<number, ListedServer>) {
    this.#servers = servers;
  }

  add(fields: Partial<SimulatedVSwitch> = {}): SimulatedVSwitch {
    const empty = { members: new Map(), publicSubnets: [], cloudNetworks: [] };
    const vSwitch = { id: ++lastID, name: 'existing', vlan: 4010, isCancelled: false, ...empty, ...fields };
    this.all.set(vSwitch.id, vSwitch);
    return vSwitch;
  }

  readonly routes: Routes = {
    'GET /vswitch': () => ok([...this.all.values()].map(summarize)),
    'GET /vswitch/{}': (_request, id) => ok(this.#describe(this.#find(id))),
    'POST /vswitch': (request) => {
      const [name, vlan] = [required(request, 'name'), Number(required(request, 'vlan'))];
      if (!(vlan >= 4000 && vlan <= 4091)) refuseInput('vlan');
      return { status: 201, body: this.#describe(this.add({ name, vlan })) };
    },
    'DELETE /vswitch/{}': (request, id) => {
      const vSwitch = this.#find(id);
      if (!/^(now|\d{4}-\d\d-\d\d)$/.test(required(request, 'cancellation_date'))) refuseInput('cancellation_date');
      if (vSwitch.isCancelled) refuse(409, 'CONFLICT');
      vSwitch.isCancelled = true;
      vSwitch.members.clear();
      return ok();
    },
    'POST /vswitch/{}/server': (request, id) => {
      const vSwitch = this.#find(id);
      if (vSwitch.isCancelled) refuse(404, 'VSWITCH_NOT_AVAILABLE');
      const numbers = this.#serversIn(request, vSwitch);
      if (new Set([...vSwitch.members.keys(), ...numbers]).size > MAX_MEMBERS)
        refuse(409, 'VSWITCH_SERVER_LIMIT_REACHED');
      for (const number of numbers) {
        const others = [...this.all.values()].filter((other) => other !== vSwitch && other.members.has(number));
        if (others.some(({ vlan }) => vlan === vSwitch.vlan)) refuse(409, 'VSWITCH_VLAN_NOT_UNIQUE');
        if (others.length >= MAX_PER_SERVER) refuse(409, 'VSWITCH_PER_SERVER_LIMIT_REACHED');
      }
      this.#change(vSwitch, numbers, (number) => vSwitch.members.set(number, 'ready'));
      return { status: 201 };
    },
    'DELETE /vswitch/{}/server': (request, id) => {
      const vSwitch = this.#find(id);
      const numbers = this.#serversIn(request, vSwitch);
      if (numbers.some((number) => !vSwitch.members.has(number))) refuse(404, 'SERVER_NOT_FOUND');
      this.#change(vSwitch, numbers, (number) => vSwitch.members.delete(number));
      return ok();
    },
  };

  #find(id: string): SimulatedVSwitch {
    return this.all.get(Number(id)) ?? refuse(404, 'NOT_FOUND');
  }

  #serversIn(request: Request, vSwitch: SimulatedVSwitch): number[] {
    const numbers = listIn(request, 'server').map(
      (item) => [...this.#servers.values()].find(({ ipv4 }) => ipv4 === item)?.number ?? Number(item),
    );
    if (numbers.length === 0) refuse(400, 'INVALID_INPUT', { missing: ['server'], invalid: null });
    if (numbers.some((number) => !this.#servers.has(number))) refuse(404, 'SERVER_NOT_FOUND');
    if ([...vSwitch.members.values()].includes(this.pendingStatus)) refuse(409, 'VSWITCH_IN_PROCESS');
    return numbers;
  }

  #change(vSwitch: SimulatedVSwitch, numbers: number[], finish: (number: number) => void): void {
    for (const number of numbers) vSwitch.members.set(number, this.pendingStatus);
    const end = (number: number): unknown =>
      this.failingServers.has(number) ? vSwitch.members.set(number, 'failed') : finish(number);
    setTimeout(() => numbers.forEach(end), this.changeMs).unref();
  }

  #describe(vSwitch: SimulatedVSwitch): object {
    const server = [...vSwitch.members].flatMap(([number, status]) => {
      const member = this.#servers.get(number);
      return member ? [{ ...addressesOf(member), status }] : [];
    });
    return { ...summarize(vSwitch), server, subnet: vSwitch.publicSubnets, cloud_network: vSwitch.cloudNetworks };
  }
}

function summarize({ id, name, vlan, isCancelled }: SimulatedVSwitch): object {
  return { id, name, vlan, cancelled: isCancelled };
}
