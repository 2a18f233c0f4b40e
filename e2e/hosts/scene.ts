import { Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HostRecord } from '../../api/host-record.ts';
import { REINSPECT_ANNOTATION } from '../../api/names.ts';
import { recordOf } from '../../domain/hosts/record.ts';
import type { Condition } from '../../operator/conditions.ts';
import { lose, restore } from '../sandbox/backups.ts';
import type { DedicatedServer } from '../sandbox/dedicated/server.ts';
import type { System } from '../sandbox/dedicated/system.ts';
import type { Kube } from '../sandbox/kubernetes/kube.ts';
import { cluster, host, hostName, provisionedByCaph, SSH_SPEC, wwnOf } from '../sandbox/manifests.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Tenant } from '../sandbox/tenant.ts';
import { until } from '../sandbox/until.ts';

export interface SceneOptions {
  namespace?: string;
  hasVSwitch?: boolean;
  hostSpec?: (server: DedicatedServer) => object;
}

/** A command that prints more than a host may. */
export const FLOOD = 'head --bytes=1100000 /dev/zero';

export function hoursAgo(hours: number): string {
  return new Date(Date.now() - hours * 3_600_000).toISOString();
}

/** A cluster with one free host, and the moves that tests of a host's life make. */
export class Scene {
  readonly tenant: Tenant;
  readonly kube: Kube;
  readonly server: DedicatedServer;
  readonly hostName: string;
  /** The WWNs of the disk that the hints name, and of the other. */
  readonly disks: [root: string, other: string];

  static async set(sandbox: Sandbox, { namespace, hasVSwitch, hostSpec }: SceneOptions = {}): Promise<Scene> {
    const scene = new Scene(await sandbox.addTenant(namespace));
    const vSwitch = hasVSwitch ? { id: scene.tenant.robot.vSwitches.add().id, ipRange: '10.0.16.0/24' } : undefined;
    await scene.kube.apply(cluster({ vSwitch }), host(scene.server.listing, hostSpec?.(scene.server)));
    return scene;
  }

  /** The host is a running node that CAPH has provisioned for the machine `worker`. Our key would be let in. */
  static async leftByCaph(sandbox: Sandbox): Promise<Scene> {
    const scene = new Scene(await sandbox.addTenant());
    const { tenant, server, kube } = scene;
    server.listing.name = 'bm-worker';
    server.bootForeignSystem(tenant.osKey.public);
    await until('the node', () => server.system?.daemon);
    server.history.length = 0;
    const objects = provisionedByCaph(tenant.namespace, 'worker', server.listing);
    const { status } = (objects[0] as unknown as HetznerBareMetalHost).spec;
    Object.assign(status ?? {}, { sshSpec: { ...SSH_SPEC, portAfterInstallImage: server.installedSshPort } });
    await kube.apply(cluster(), objects);
    await scene.untilHostSays('Provisioned');
    return scene;
  }

  constructor(tenant: Tenant) {
    this.tenant = tenant;
    this.kube = tenant.kube;
    this.server = tenant.addServer();
    this.hostName = hostName(this.server.listing);
    this.disks = [wwnOf(this.server.listing, 0), wwnOf(this.server.listing, 1)];
  }

  /** What has been done to each disk. */
  get diskWrites(): string[][] {
    return this.disks.map((wwn) => this.server.writesTo(wwn));
  }

  /** The server's history without the commands that it ran. */
  get boots(): string[] {
    return this.server.history.filter((entry) => !entry.startsWith('run '));
  }

  order(spec: object = {}, name = 'worker'): Promise<void> {
    return this.kube.apply(this.tenant.bareMetalMachine(name, spec));
  }

  untilRunning(name = 'worker'): Promise<HetznerBareMetalMachine> {
    return this.kube.untilReady(HetznerBareMetalMachine, name);
  }

  async provision(spec: object = {}, name = 'worker'): Promise<HetznerBareMetalMachine> {
    await this.order(spec, name);
    return this.untilRunning(name);
  }

  async deleteMachine(name = 'worker'): Promise<void> {
    await this.kube.until(Machine, name, ({ metadata }) => metadata.finalizers?.length);
    await this.kube.delete(Machine, name);
    await this.kube.untilGone(Machine, name);
  }

  untilHostSays(reason: string): Promise<Condition> {
    return this.kube.untilReason(HetznerBareMetalHost, this.hostName, reason);
  }

  annotateHost(key: string, value?: string | null): Promise<void> {
    return this.kube.annotate(HetznerBareMetalHost, this.hostName, key, value);
  }

  async untilAnnotationGoes(key: string): Promise<void> {
    await this.kube.until(
      HetznerBareMetalHost,
      this.hostName,
      ({ metadata }) => metadata.annotations?.[key] === undefined,
    );
  }

  async patchHost(spec: object): Promise<void> {
    await this.kube.patch(HetznerBareMetalHost, this.hostName, { spec });
  }

  async untilRecord(holds: (record: HostRecord) => unknown): Promise<HostRecord> {
    return recordOf(await this.kube.until(HetznerBareMetalHost, this.hostName, (one) => holds(recordOf(one))));
  }

  /** Waits for a reboot by this method, and then has it look as if it had been sent so long ago. */
  async ageReboot(method: string, hours: number): Promise<void> {
    await this.untilRecord(({ rebootMethod, rebootTriggeredAt }) => rebootMethod === method && rebootTriggeredAt);
    await this.patchHost({ status: { rebootTriggeredAt: hoursAgo(hours) } });
  }

  async reinspect(): Promise<void> {
    await this.annotateHost(REINSPECT_ANNOTATION);
    await this.untilAnnotationGoes(REINSPECT_ANNOTATION);
    await this.untilHostSays('Available');
  }

  /** From now on, the system answers every command with the output of this one. */
  answerWith(kind: System['kind'], command: string): () => void {
    const { server } = this;
    server.interceptCommand = async (start) =>
      server.system?.kind === kind ? server.system.confinement.start(command) : start();
    return () => (server.interceptCommand = async (start) => start());
  }

  readHost(): Promise<HetznerBareMetalHost> {
    return this.kube.get(HetznerBareMetalHost, this.hostName);
  }

  /** Puts the host back as it was, with no pass in between. */
  restoreHost(backup: HetznerBareMetalHost): Promise<void> {
    return restore(this.kube, HetznerBareMetalHost, backup);
  }

  /** The machine vanishes with no clean-up, as in a move or a restore that is half done. */
  loseMachine(name = 'worker'): Promise<void> {
    return lose(this.kube, HetznerBareMetalMachine, name);
  }

  async record(): Promise<HostRecord> {
    return recordOf(await this.kube.get(HetznerBareMetalHost, this.hostName));
  }
}
