import { isDeepStrictEqual } from 'node:util';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { HostState } from '../../api/host-state.ts';
import type { InstallImage } from '../../api/install-image.ts';
import { ABANDON_ANNOTATION, DELETE_FOR_MOVE_ANNOTATION, isRequested, RELEASE_ANNOTATION } from '../../api/names.ts';
import type { WaitReason } from '../../api/reasons/all.ts';
import { type BootstrapData, readBootstrapSecret } from '../../domain/clusters/bootstrap-data.ts';
import { clusterNameOf, clusterOf, machineOf } from '../../domain/clusters/owners.ts';
import { hostOf } from '../../domain/hosts/claims.ts';
import { enteredAt } from '../../domain/hosts/deadlines.ts';
import {
  type DiskState,
  diskStateOf,
  type LifecycleState,
  lifecycleStateOf,
  type ProvisioningState,
  type StateChanges,
  withChanges,
} from '../../domain/hosts/lifecycle.ts';
import { missingProtectedDisks, protectedWwnsOf } from '../../domain/hosts/protected-disks.ts';
import { type Reboot, rebootOf } from '../../domain/hosts/reboot-ladder.ts';
import { fulfilRequest, requestOf } from '../../domain/hosts/requests.ts';
import { chooseDisks, hintedDisks } from '../../domain/hosts/root-disks.ts';
import { hostStateOf, provisioningStateOf, writeHostState } from '../../domain/hosts/state.ts';
import type { Installer } from '../../domain/install/installer.ts';
import { installerFor } from '../../domain/install/installers.ts';
import { redactInstall } from '../../domain/install/redact.ts';
import { pollAgain, type RescueSystem } from '../../domain/install/rescue-job.ts';
import { nodeNameOf } from '../../domain/nodes/names.ts';
import type { Services, Settings } from '../../domain/services.ts';
import type { Shell } from '../../hetzner/host-shell.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import type { WorkloadCluster } from '../../operator/workload-clusters.ts';
import { findServer } from './robot-account.ts';

/** What the machine that holds a host has asked for. */
interface Consumer {
  machine: HetznerBareMetalMachine;
  installImage: InstallImage;
  installer: Installer;
  nodeName: string;
}

/** Changes that wait for the host's next write. */
interface Staged {
  changes: StateChanges;
  onStored?: () => void;
}

/** One host during one reconcile: its host state, and access to its machine, its cluster and Robot. */
export class HostScope {
  readonly scope: Scope<HetznerBareMetalHost>;
  readonly settings: Settings;
  /** For a free host: the cluster whose login this reconcile has found the server with. */
  listedFor?: HetznerCluster;
  readonly #services: Services;
  readonly #staged: Staged[] = [];

  constructor(scope: Scope<HetznerBareMetalHost>, services: Services) {
    this.scope = scope;
    this.settings = services.settings;
    this.#services = services;
  }

  /** The host with its staged changes, which `scope.object` lacks. */
  get object(): HetznerBareMetalHost {
    const stored = this.scope.object;
    if (this.#staged.length === 0) return stored;
    const object = { ...stored, spec: { ...stored.spec } };
    this.#writeStaged(object);
    return object;
  }

  get spec(): HetznerBareMetalHost['spec'] {
    return this.object.spec;
  }

  get state(): HostState {
    return hostStateOf(this.object);
  }

  get lifecycleState(): LifecycleState {
    return lifecycleStateOf(this.state);
  }

  /** What users see. It does not show a repair. */
  get provisioningState(): ProvisioningState {
    return provisioningStateOf(this.object);
  }

  get disks(): DiskState {
    return diskStateOf(this.state);
  }

  get reboot(): Reboot {
    return rebootOf(this.state, this.scope.clock);
  }

  get enteredAt(): number {
    return enteredAt(this.state, this.scope.clock);
  }

  /**
   * The machine in `spec.consumerRef`, if it also names this host. One that `clusterctl move` is deleting counts as
   * missing.
   */
  get machine(): HetznerBareMetalMachine | undefined {
    const name = this.spec.consumerRef?.name;
    const machine = name ? this.scope.get(HetznerBareMetalMachine, name) : undefined;
    if (!machine || isRequested(machine, DELETE_FOR_MOVE_ANNOTATION)) return undefined;
    return hostOf(this.scope, machine)?.metadata.uid === this.scope.object.metadata.uid ? machine : undefined;
  }

  /** Throws while the machine is missing. It may be on its way from another management cluster, so the host is kept. */
  waitForConsumer(): Consumer {
    const { machine, spec, scope } = this;
    const { installImage } = this.state;
    if (machine && installImage) {
      const nodeName = nodeNameOf(machine, clusterOf(scope, machine), spec.serverID);
      return { machine, installImage, installer: installerFor(installImage), nodeName };
    }
    const cause = `Waiting for the HetznerBareMetalMachine ${spec.consumerRef?.name ?? 'that held it'}`;
    throw new Waiting(
      'WaitingForMachine',
      `${cause}. If it is gone for good, annotate the host with ${RELEASE_ANNOTATION}=true`,
    );
  }

  async bootstrapData(): Promise<BootstrapData> {
    const { machine, installer } = this.waitForConsumer();
    const data = await readBootstrapSecret(this.scope, this.state.userData?.name ?? '', machineOf(this.scope, machine));
    installer.validateBootstrapData(data, this.cluster);
    return data;
  }

  /** The WWNs to install on. */
  rootDisks(): string[] {
    const missing = missingProtectedDisks(this.object);
    if (missing) throw missing;
    const disks = this.state.hardwareDetails?.storage ?? [];
    const { installImage } = this.waitForConsumer();
    return chooseDisks(
      this.spec.rootDeviceHints,
      disks,
      installImage,
      protectedWwnsOf(this.object),
      this.state.formerDisks,
    );
  }

  /** The disks that the hints name outright, or that have replaced those. */
  get hintedDisks(): string[] {
    const { hardwareDetails, formerDisks } = this.state;
    return hintedDisks(this.spec.rootDeviceHints, hardwareDetails?.storage, formerDisks);
  }

  /** Those of the install's disks that have been protected since it chose them. */
  get protectedSystemDisks(): string[] {
    const wwns = protectedWwnsOf(this.object);
    return this.state.installedDisks?.filter((wwn) => wwns.includes(wwn)) ?? [];
  }

  /** On the host or on its machine. */
  get isAbandoned(): boolean {
    return [this.scope.object, this.machine].some((object) => object && isRequested(object, ABANDON_ANNOTATION));
  }

  get cluster(): HetznerCluster {
    const name = this.state.hetznerClusterRef;
    const cluster = this.scope.get(HetznerCluster, name);
    if (!cluster) throw new Waiting('WaitingForCluster', `Waiting for the HetznerCluster ${name}`);
    return cluster;
  }

  /** A login that is new to the host must first show that it is for the server's account. */
  async robot(): Promise<RobotAccount> {
    const account = await this.robotOf(this.cluster);
    if ((this.state.robotLoginDigest ?? account.loginDigest) !== account.loginDigest) await findServer(this, account);
    return account;
  }

  robotOf(cluster: HetznerCluster): Promise<RobotAccount> {
    return this.#services.accounts.robot(this.scope, cluster.spec.hetznerSecretRef);
  }

  workloadCluster(): Promise<WorkloadCluster> {
    return this.#services.workloadClusters.connect(this.scope, clusterNameOf(this.waitForConsumer().machine) ?? '');
  }

  assertNotInMaintenance(): void {
    if (!this.spec.maintenanceMode) return;
    const message = 'A host in maintenance is not rebooted, wiped or installed: set spec.maintenanceMode to false';
    throw new Stalled('MaintenanceMode', message);
  }

  /** The annotation's value, unless it has been carried out already. */
  request(annotation: string): string | undefined {
    return requestOf(this.scope.object, annotation);
  }

  isAskedTo(annotation: string): boolean {
    return this.request(annotation) !== undefined;
  }

  fulfil(annotation: string): Promise<void> {
    return this.update((draft) => fulfilRequest(draft, annotation));
  }

  /**
   * Takes effect at once for this reconcile, and is stored with the host's next write or at the reconcile's end. A kill
   * or a conflict loses it, so it is for what the next reconcile would find out again.
   */
  stageState(changes: StateChanges, onStored?: () => void): void {
    if (!this.#has(changes)) this.#staged.push({ changes, onStored });
  }

  /** Stores the changes now, and those that are staged with them. */
  async updateState(changes: StateChanges): Promise<void> {
    if (!this.#has(changes)) await this.update((draft) => writeHostState(draft, changes));
  }

  update(change: (draft: HetznerBareMetalHost) => void): Promise<void> {
    return this.#write('update', change);
  }

  /** Call before a write to Robot or the server. It stores `intent`, and all that is staged. */
  beforeOutsideWrite(intent: StateChanges = {}): Promise<void> {
    return this.#write('beforeOutsideWrite', (draft) => writeHostState(draft, intent));
  }

  /**
   * Stages what a write to Robot or the server has done. An edit of the host meanwhile, such as a new label or its
   * deletion, does not lose it, which would repeat the write.
   */
  afterOutsideWrite(outcome: StateChanges): void {
    this.#keepOnFailure((draft) => writeHostState(draft, outcome));
    this.stageState(outcome);
  }

  /** Like `afterOutsideWrite`, but stores the outcome now. */
  storeOutcome(change: (draft: HetznerBareMetalHost) => void): Promise<void> {
    this.#keepOnFailure(change);
    return this.update(change);
  }

  /** Call last in a reconcile. What is staged shares the runtime's last write, unless an Event waits for it. */
  async finish(change: (draft: HetznerBareMetalHost) => void): Promise<void> {
    if (this.#staged.some(({ onStored }) => onStored)) return this.update(change);
    this.scope.updateAtEnd((draft) => {
      this.#writeStaged(draft);
      change(draft);
    });
  }

  /** A wait whose poll interval grows with `elapsedMs`: by default, the time since the host entered its state. */
  poll(reason: WaitReason, message: string, elapsedMs: number = this.scope.clock.now() - this.enteredAt): Waiting {
    return pollAgain(reason, message, elapsedMs);
  }

  /** Removes the secrets that the server was given from what it printed. */
  redact(output: string): Promise<string> {
    const { userData, installImage } = this.state;
    const imageURL = (installImage?.diskImage ?? installImage?.image)?.url?.trim();
    const install = { bootstrapSecret: userData?.name, imageURL, login: this.settings };
    return redactInstall(this.scope, install, output);
  }

  rescueSystem(shell: Shell): RescueSystem {
    const { settings } = this;
    return {
      shell,
      settings,
      beforeOutsideWrite: () => this.beforeOutsideWrite(),
      redact: (text) => this.redact(text),
    };
  }

  #has(changes: StateChanges): boolean {
    const { state } = this;
    const changed = Object.entries(withChanges(state, changes));
    return changed.every(([field, value]) => isDeepStrictEqual(value, state[field as keyof HostState]));
  }

  /** Only for the host state that the outside write was made for: another may have come from a backup. */
  #keepOnFailure(change: (draft: HetznerBareMetalHost) => void): void {
    // A conflict loses what is staged, and only the step's repeat would find that out again.
    if (this.#staged.length > 0) return;
    const { status } = this.scope.object.spec;
    this.scope.keptOnFailure = (draft) => {
      if (isDeepStrictEqual(draft.spec.status, status)) change(draft);
    };
  }

  #writeStaged(draft: HetznerBareMetalHost): void {
    for (const { changes } of this.#staged) writeHostState(draft, changes);
  }

  async #write(method: 'update' | 'beforeOutsideWrite', change: (draft: HetznerBareMetalHost) => void): Promise<void> {
    await this.scope[method]((draft) => {
      this.#writeStaged(draft);
      change(draft);
    });
    this.scope.keptOnFailure = undefined;
    for (const { onStored } of this.#staged.splice(0)) onStored?.();
  }
}
