import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { HostRecord } from '../../api/host-record.ts';
import { DELETE_FOR_MOVE_ANNOTATION, isRequested } from '../../api/names.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { hostOf } from '../shared/node-name.ts';
import type { Services, Settings } from '../shared/services.ts';
import { withdrawReady } from './readiness.ts';
import { type HostState, NO_REBOOT, recordOf, stateOf, writeRecord } from './record.ts';
import { fulfilRequest, requestOf } from './requests.ts';
import { findServer } from './robot-account.ts';

const SHORTEST_POLL_MS = 250;
const LONGEST_POLL_MS = 15_000;

/** One host during one pass: its record, and the ways to its machine, its cluster and Robot. */
export class Host {
  readonly pass: Pass<HetznerBareMetalHost>;
  readonly settings: Settings;
  readonly #services: Services;

  constructor(pass: Pass<HetznerBareMetalHost>, services: Services) {
    this.pass = pass;
    this.settings = services.settings;
    this.#services = services;
  }

  get spec(): HetznerBareMetalHost['spec'] {
    return this.pass.object.spec;
  }

  get record(): HostRecord {
    return recordOf(this.pass.object);
  }

  get state(): HostState {
    return stateOf(this.pass.object);
  }

  /** When it entered its state. Never in the future, whichever clock wrote it. */
  get enteredAt(): number {
    return Math.min(Date.parse(this.record.lastUpdated ?? '') || 0, Date.now());
  }

  /** The machine that holds it and says so. One that is being moved away counts as missing. */
  get machine(): HetznerBareMetalMachine | undefined {
    const name = this.spec.consumerRef?.name;
    const machine = name ? this.pass.get(HetznerBareMetalMachine, name) : undefined;
    if (!machine || isRequested(machine, DELETE_FOR_MOVE_ANNOTATION)) return undefined;
    return hostOf(this.pass, machine)?.metadata.uid === this.pass.object.metadata.uid ? machine : undefined;
  }

  get cluster(): HetznerCluster {
    const name = this.record.hetznerClusterRef;
    const cluster = this.pass.get(HetznerCluster, name);
    if (!cluster) throw new Waiting('WaitingForCluster', `Waiting for the HetznerCluster ${name}`);
    return cluster;
  }

  /** A login that is new to the host must first show that it is for the server's account. */
  async robot(): Promise<RobotAccount> {
    const account = await this.#services.accounts.robot(this.pass, this.cluster.spec.hetznerSecretRef);
    if ((this.record.robotLoginDigest ?? account.loginDigest) !== account.loginDigest) await findServer(this, account);
    return account;
  }

  assertNotInMaintenance(): void {
    if (!this.spec.maintenanceMode) return;
    const message = 'A host in maintenance is not rebooted, wiped or installed: set spec.maintenanceMode to false';
    throw new Stalled('MaintenanceMode', message);
  }

  /** The annotation's value, unless it has acted already. */
  request(annotation: string): string | undefined {
    return requestOf(this.pass.object, annotation);
  }

  isAskedTo(annotation: string): boolean {
    return this.request(annotation) !== undefined;
  }

  fulfil(annotation: string): Promise<void> {
    return this.pass.update((draft) => fulfilRequest(draft, annotation));
  }

  note(changes: Partial<HostRecord>): Promise<void> {
    return this.pass.update((draft) => writeRecord(draft, changes));
  }

  /** Call before a write to Robot or the server. */
  intend(changes: Partial<HostRecord> = {}): Promise<void> {
    return this.pass.beforeOutsideWrite((draft) => writeRecord(draft, changes));
  }

  /** `alongside` shares the write. */
  async enter(
    state: HostState,
    changes: Partial<HostRecord> = {},
    alongside?: (draft: HetznerBareMetalHost) => void,
  ): Promise<void> {
    const { pass } = this;
    pass.object = await withdrawReady(
      pass.runtime.store,
      pass.object,
      'ChangingState',
      `It is ${state || 'freed'} next`,
    );
    await pass.update((draft) => {
      const lastUpdated = new Date().toISOString();
      writeRecord(draft, { ...NO_REBOOT, ...changes, provisioningState: state || undefined, lastUpdated });
      alongside?.(draft);
    });
    this.pass.log.info({ state }, 'Host changed state');
  }

  /** For things that nothing announces. The longer one has taken, the less often it is looked at. */
  poll(reason: string, message: string, elapsedMs: number = Date.now() - this.enteredAt): Waiting {
    return new Waiting(reason, message, Math.min(Math.max(elapsedMs / 8, SHORTEST_POLL_MS), LONGEST_POLL_MS));
  }
}
