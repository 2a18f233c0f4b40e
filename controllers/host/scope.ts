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
import { missingProtectedDisks, protectedWwnsOf } from '../../domain/hosts/protected-disks.ts';
import { NO_REBOOT, type Reboot, rebootOf } from '../../domain/hosts/reboot-ladder.ts';
import { fulfilRequest, requestOf } from '../../domain/hosts/requests.ts';
import { chooseDisks } from '../../domain/hosts/root-disks.ts';
import {
  hostStateOf,
  type ProvisioningState,
  provisioningStateOf,
  withdrawReady,
  writeHostState,
} from '../../domain/hosts/state.ts';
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

/** One host during one reconcile: its host state, and access to its machine, its cluster and Robot. */
export class HostScope {
  readonly scope: Scope<HetznerBareMetalHost>;
  readonly settings: Settings;
  /** For a free host: the cluster whose login this reconcile has found the server with. */
  listedFor?: HetznerCluster;
  readonly #services: Services;

  constructor(scope: Scope<HetznerBareMetalHost>, services: Services) {
    this.scope = scope;
    this.settings = services.settings;
    this.#services = services;
  }

  get spec(): HetznerBareMetalHost['spec'] {
    return this.scope.object.spec;
  }

  get state(): HostState {
    return hostStateOf(this.scope.object);
  }

  get provisioningState(): ProvisioningState {
    return provisioningStateOf(this.scope.object);
  }

  get reboot(): Reboot {
    return rebootOf(this.state, Date.now());
  }

  /** When it entered its state. Never in the future, whichever clock wrote it. */
  get enteredAt(): number {
    return Math.min(Date.parse(this.state.lastUpdated ?? '') || 0, Date.now());
  }

  /** The machine that holds it and says so. One that is being moved away counts as missing. */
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
      `${cause}. If it is gone for good, annotate the host with ${RELEASE_ANNOTATION}`,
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
    const missing = missingProtectedDisks(this.scope.object);
    if (missing) throw missing;
    const disks = this.state.hardwareDetails?.storage ?? [];
    const { installImage } = this.waitForConsumer();
    return chooseDisks(this.spec.rootDeviceHints, disks, installImage, protectedWwnsOf(this.scope.object));
  }

  /** Those of the install's disks that have been protected since it chose them. */
  get protectedSystemDisks(): string[] {
    const wwns = protectedWwnsOf(this.scope.object);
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

  /** The annotation's value, unless it has acted already. */
  request(annotation: string): string | undefined {
    return requestOf(this.scope.object, annotation);
  }

  isAskedTo(annotation: string): boolean {
    return this.request(annotation) !== undefined;
  }

  fulfil(annotation: string): Promise<void> {
    return this.scope.update((draft) => fulfilRequest(draft, annotation));
  }

  updateState(changes: Partial<HostState>): Promise<void> {
    return this.scope.update((draft) => writeHostState(draft, changes));
  }

  /** Call before a write to Robot or the server. */
  beforeOutsideWrite(changes: Partial<HostState> = {}): Promise<void> {
    return this.scope.beforeOutsideWrite((draft) => writeHostState(draft, changes));
  }

  /** Changes the provisioning state. `changes` and `alongside` are applied in the same write. */
  async enter(
    state: ProvisioningState,
    changes: Partial<HostState> = {},
    alongside?: (draft: HetznerBareMetalHost) => void,
  ): Promise<void> {
    const { scope } = this;
    scope.object = await withdrawReady(
      scope.runtime.store,
      scope.object,
      'ChangingState',
      `It is ${state || 'freed'} next`,
    );
    await scope.update((draft) => {
      const lastUpdated = new Date().toISOString();
      writeHostState(draft, { ...NO_REBOOT, ...changes, provisioningState: state || undefined, lastUpdated });
      alongside?.(draft);
    });
    this.scope.log.info({ state }, 'Host changed state');
  }

  /** A wait whose poll interval grows with `elapsedMs`: by default, the time since the host entered its state. */
  poll(reason: WaitReason, message: string, elapsedMs: number = Date.now() - this.enteredAt): Waiting {
    return pollAgain(reason, message, elapsedMs);
  }

  /** What the server printed, with nothing in it of the secrets that it was given. */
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
}
