import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerBareMetalRemediation } from '../../api/hetzner-bare-metal-remediation.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, PERMANENT_ERROR_ANNOTATION, REBOOT_ANNOTATION } from '../../api/names.ts';
import { hetznerClusterOf, machineOf } from '../../domain/clusters/owners.ts';
import { hostOf } from '../../domain/hosts/claims.ts';
import { countFailedRemediation, faultOf, MAX_FAILURES, retire } from '../../domain/hosts/faults.ts';
import { listedServerOf } from '../../domain/hosts/listing.ts';
import { fulfilRequest, requestOf, requestRemediationReboot } from '../../domain/hosts/requests.ts';
import { hostStateOf, isUnderRepair, provisioningStateOf } from '../../domain/hosts/state.ts';
import type { Services } from '../../domain/services.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Controller } from '../../operator/controller.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { remediationController } from './controller.ts';
import type { Blame } from './decision.ts';
import { type Progress, progressOf, writeProgress } from './progress.ts';
import type { Remediation } from './strategy.ts';
import type { Target } from './target.ts';

/** A new install resets the host's `errorCount`, so failures that come after one are counted over this time. */
const FAILURE_WINDOW_MS = 7 * 86_400_000;
/** The reasons with which a host says that this one server cannot be rebooted. Any other may hold up all servers. */
const CANNOT_BE_REBOOTED = ['RebootNotPossible', 'RobotRefused', 'ServerNotFound'];
const NO_HOST = 'The machine has no host';

export function dedicatedRemediationController(services: Services): Controller<Remediation> {
  return remediationController({
    request: HetznerBareMetalRemediation,
    machine: HetznerBareMetalMachine,
    reads: [HetznerBareMetalHost, HetznerCluster],
    related: hostOf,
    isHeldOff: (scope, machine) => {
      const host = hostOf(scope, machine);
      return host !== undefined && isUnderRepair(host);
    },
    targetOf: async (scope, machine) => {
      const host = hostOf(scope, machine);
      if (!host) return { obstacle: NO_HOST, assertRightAccount: async () => {}, reboot: async () => NO_HOST };
      const target = new HostTarget(scope, host, services);
      await target.requestReboot();
      return target;
    },
  });
}

/** The host's own controller proves the server's identity and reboots it. This only asks, by annotation. */
class HostTarget implements Target {
  readonly #scope: Scope<Remediation>;
  readonly #services: Services;
  #host: HetznerBareMetalHost;

  constructor(scope: Scope<Remediation>, host: HetznerBareMetalHost, services: Services) {
    this.#scope = scope;
    this.#host = host;
    this.#services = services;
  }

  get obstacle(): string | undefined {
    const fault = faultOf(this.#host);
    if (this.#host.spec.maintenanceMode) return `Host ${this.#name} is in maintenance`;
    if (fault) return `Host ${this.#name} reports ${fault.reason}`;
    return provisioningStateOf(this.#host) === 'provisioned' ? undefined : `Host ${this.#name} is not provisioned`;
  }

  get rebootTakesMs(): number | undefined {
    return requestOf(this.#host, REBOOT_ANNOTATION) === undefined ? undefined : this.#services.settings.rebootTimeoutMs;
  }

  get holdUp(): Target['holdUp'] {
    const { reason = '', message } = conditionOf(this.#host, 'Ready') ?? {};
    if (this.rebootTakesMs === undefined || CANNOT_BE_REBOOTED.includes(reason)) return undefined;
    return {
      message: `Host ${this.#name} reports ${reason || 'nothing'}${message ? `: ${message}` : ''}`,
      isStalled: conditionOf(this.#host, 'Stalled') !== undefined,
    };
  }

  /** A webservice user never changes its account, so "not listed" is true under the login that has seen the server. */
  async assertRightAccount(): Promise<void> {
    const [scope, host] = [this.#scope, this.#host];
    const cluster = hetznerClusterOf(scope, machineOf(scope));
    if (!cluster) throw new Waiting('WaitingForCluster', 'Waiting for the HetznerCluster');
    const { hetznerSecretRef } = cluster.spec;
    const account = await this.#services.accounts.robot(scope, hetznerSecretRef);
    if (hostStateOf(host).robotLoginDigest === account.loginDigest || (await listedServerOf(scope, account, host)))
      return;
    const cause = `Robot does not list server ${host.spec.serverID} under the login in Secret ${hetznerSecretRef.name}, which may be another account's, so nothing is replaced`;
    const remedy = `Correct the Secret or, if the server is really gone, annotate the HetznerBareMetalMachine with ${ABANDON_ANNOTATION}=true and delete the Machine`;
    throw new Stalled('WrongRobotAccount', `${cause}. ${remedy}`);
  }

  async reboot(next: Progress): Promise<undefined> {
    await this.#scope.beforeOutsideWrite((draft) => writeProgress(draft, next));
    await this.requestReboot();
  }

  /**
   * One write annotates the host and notes the order in its host state, so the host gets each reboot request once,
   * wherever a reconcile is cut off.
   */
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
    const { clock, object } = this.#scope;
    const { spec, metadata } = object;
    const { failedRemediations = [] } = hostStateOf(this.#host);
    if (failedRemediations.includes(metadata.creationTimestamp)) return;
    const recent = failedRemediations.filter((time) => clock.since(time) < FAILURE_WINDOW_MS);
    const isRetired = blame === 'exhausted' && spec.strategy?.onExhaustion === 'Retire';
    if (!isRetired && recent.length + 1 < MAX_FAILURES) {
      return this.#change((draft) => countFailedRemediation(draft, [...recent, metadata.creationTimestamp]));
    }
    const message = `${cause} (${isRetired ? 'onExhaustion is Retire' : `${MAX_FAILURES} failed remediations in a week`})`;
    await this.#change((draft) => retire(draft, clock, message));
    const remedy = `Once the server is fixed, remove the annotation ${PERMANENT_ERROR_ANNOTATION} from the host`;
    this.#scope.warn('HostRetired', `Quarantined the host ${this.#name}. ${message}. ${remedy}`);
  }

  get #name(): string {
    return this.#host.metadata.name;
  }

  get #isDelivered(): boolean {
    const { orderedAt } = progressOf(this.#scope.object);
    return orderedAt !== undefined && hostStateOf(this.#host).remediationReboot === orderedAt;
  }

  async #change(change: (draft: HetznerBareMetalHost) => void): Promise<void> {
    this.#host = await this.#scope.runtime.store.update(HetznerBareMetalHost, this.#host, change);
  }
}
