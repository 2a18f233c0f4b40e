import { HetznerBareMetalHost } from '../../../../api/hetzner-bare-metal-host.ts';
import type { HostState } from '../../../../api/host-state.ts';
import { conditionOf } from '../../../../operator/conditions.ts';
import type { DedicatedServer } from '../../../harness/dedicated/server.ts';
import type { Written } from '../../../harness/kubernetes/kube.ts';
import { host, hostName, type MachineOptions, wwnOf } from '../../../harness/manifests.ts';
import type { Tenant } from '../../../harness/tenant.ts';
import { until } from '../../../harness/until.ts';

/** A dozen servers are installed at once. */
export const TIMEOUT_MS = 300_000;

/** A server with its host, which only the machine of this name can claim. */
export class HeldHost {
  readonly name: string;
  readonly tenant: Tenant;
  readonly server: DedicatedServer;
  #historyMark = 0;

  constructor(tenant: Tenant, name: string) {
    this.name = name;
    this.tenant = tenant;
    this.server = tenant.addServer();
  }

  get hostName(): string {
    return hostName(this.server.listing);
  }

  get manifest(): Written {
    return host(this.server.listing, {}, { machine: this.name });
  }

  machine(spec: object = {}, options?: MachineOptions): Written[] {
    const hostSelector = { matchLabels: { machine: this.name } };
    return this.tenant.bareMetalMachine(this.name, { ...spec, hostSelector }, options);
  }

  claim(spec?: object): Promise<void> {
    return this.tenant.kube.apply(this.machine(spec));
  }

  /** What has been done to the disk that the hints name, and to the other. */
  get diskWrites(): string[][] {
    return [0, 1].map((index) => this.server.writesTo(wwnOf(this.server.listing, index)));
  }

  /** The reboots, by whichever means, and the boots since the last call. */
  takeBoots(): string[] {
    const entries = this.server.history.slice(this.#historyMark);
    this.#historyMark += entries.length;
    return entries.filter((entry) => !entry.startsWith('run ')).map((entry) => entry.replace(/^reset .*/, 'reboot'));
  }

  async hostState(): Promise<Partial<HostState>> {
    return (await this.tenant.kube.get(HetznerBareMetalHost, this.hostName)).spec.status ?? {};
  }

  /** Waits for this state and reason. Any other fault ends the wait, since nothing follows it. */
  async untilIn(state: string, reason?: string): Promise<void> {
    const look = async (): Promise<true | string> => {
      const object = await this.tenant.kube.get(HetznerBareMetalHost, this.hostName);
      const { provisioningState = 'free', errorType } = object.spec.status ?? {};
      const ready = conditionOf(object, 'Ready');
      const isCurrent = ready?.observedGeneration === object.metadata.generation;
      if (isCurrent && provisioningState === state && (!reason || ready?.reason === reason)) return true;
      const found = `it is ${provisioningState}, with ${ready?.reason}: ${ready?.message}`;
      if (isCurrent && errorType) return found;
      throw new Error(found);
    };
    const outcome = await until(`the host of ${this.name} to be ${state}`, look, TIMEOUT_MS);
    if (outcome !== true) throw new Error(`The host of ${this.name} should be ${state}, but ${outcome}`);
  }
}
