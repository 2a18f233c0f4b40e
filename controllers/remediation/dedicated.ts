import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerBareMetalRemediation } from '../../api/hetzner-bare-metal-remediation.ts';
import { REBOOT_ANNOTATION } from '../../api/names.ts';
import { hostOf } from '../../domain/hosts/claims.ts';
import { countFailedRemediation, faultOf, MAX_FAILURES, retire } from '../../domain/hosts/faults.ts';
import { isUnderRepair, recordOf, stateOf } from '../../domain/hosts/record.ts';
import { fulfilRequest, requestOf, requestRemediationReboot } from '../../domain/hosts/requests.ts';
import type { Services } from '../../domain/services.ts';
import type { Controller } from '../../operator/controller.ts';
import type { Scope } from '../../operator/scope.ts';
import { remediationController } from './controller.ts';
import type { Blame } from './decision.ts';
import { type Progress, progressOf, writeProgress } from './progress.ts';
import type { Remediation } from './strategy.ts';
import type { Target } from './target.ts';

/** A new install resets the host's `errorCount`, so failures that come after one are counted over this time. */
const FAILURE_WINDOW_MS = 7 * 86_400_000;
const NO_HOST = 'The machine has no host';

export function dedicatedRemediationController({ settings }: Services): Controller<Remediation> {
  return remediationController({
    request: HetznerBareMetalRemediation,
    machine: HetznerBareMetalMachine,
    reads: [HetznerBareMetalHost],
    related: hostOf,
    isHeldOff: (scope, machine) => {
      const host = hostOf(scope, machine);
      return host !== undefined && isUnderRepair(host);
    },
    targetOf: async (scope, machine) => {
      const host = hostOf(scope, machine);
      if (!host) return { obstacle: NO_HOST, reboot: async () => NO_HOST };
      const target = new HostTarget(scope, host, settings.rebootTimeoutMs);
      await target.requestReboot();
      return target;
    },
  });
}

/** The host's own controller proves the server's identity and reboots it. This only asks, by annotation. */
class HostTarget implements Target {
  readonly #scope: Scope<Remediation>;
  readonly #rebootTimeoutMs: number;
  #host: HetznerBareMetalHost;

  constructor(scope: Scope<Remediation>, host: HetznerBareMetalHost, rebootTimeoutMs: number) {
    this.#scope = scope;
    this.#host = host;
    this.#rebootTimeoutMs = rebootTimeoutMs;
  }

  get obstacle(): string | undefined {
    const fault = faultOf(this.#host);
    if (this.#host.spec.maintenanceMode) return `Host ${this.#name} is in maintenance`;
    if (fault) return `Host ${this.#name} reports ${fault.reason}`;
    return stateOf(this.#host) === 'provisioned' ? undefined : `Host ${this.#name} is not provisioned`;
  }

  get rebootTakesMs(): number | undefined {
    return requestOf(this.#host, REBOOT_ANNOTATION) === undefined ? undefined : this.#rebootTimeoutMs;
  }

  async reboot(next: Progress): Promise<undefined> {
    await this.#scope.beforeOutsideWrite((draft) => writeProgress(draft, next));
    await this.requestReboot();
  }

  /** The write that annotates the host also records the request, so that arrives once wherever a reconcile is cut off. */
  async requestReboot(): Promise<void> {
    const { orderedAt, isCured, givenUpBecause } = progressOf(this.#scope.object);
    const isOver = isCured || givenUpBecause || this.obstacle || this.#scope.object.metadata.deletionTimestamp;
    if (!orderedAt || isOver || this.#isDelivered) return;
    await this.#change((draft) => requestRemediationReboot(draft, orderedAt));
    this.#scope.event('AnnotationAdded', `Asked the host ${this.#name} to reboot`);
  }

  async withdraw(): Promise<void> {
    if (this.#isDelivered) await this.#change((draft) => fulfilRequest(draft, REBOOT_ANNOTATION));
  }

  async blame(blame: Blame, cause: string): Promise<void> {
    const { spec, metadata } = this.#scope.object;
    const { failedRemediations = [] } = recordOf(this.#host);
    if (failedRemediations.includes(metadata.creationTimestamp)) return;
    const recent = failedRemediations.filter((time) => Date.now() - Date.parse(time) < FAILURE_WINDOW_MS);
    const isRetired = blame === 'exhausted' && spec.strategy?.onExhaustion === 'Retire';
    if (!isRetired && recent.length + 1 < MAX_FAILURES) {
      return this.#change((draft) => countFailedRemediation(draft, [...recent, metadata.creationTimestamp]));
    }
    const message = `${cause} (${isRetired ? 'onExhaustion is Retire' : `${MAX_FAILURES} failed remediations in a week`})`;
    await this.#change((draft) => retire(draft, message));
    this.#scope.warn('HostRetired', `Set the host ${this.#name} aside. ${message}`);
  }

  get #name(): string {
    return this.#host.metadata.name;
  }

  get #isDelivered(): boolean {
    const { orderedAt } = progressOf(this.#scope.object);
    return orderedAt !== undefined && recordOf(this.#host).remediationReboot === orderedAt;
  }

  async #change(change: (draft: HetznerBareMetalHost) => void): Promise<void> {
    this.#host = await this.#scope.runtime.store.update(HetznerBareMetalHost, this.#host, change);
  }
}
