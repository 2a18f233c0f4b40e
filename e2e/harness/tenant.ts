import { join } from 'node:path';
import { generateKeyPair, type KeyPair } from '../../hetzner/ssh-keys.ts';
import { CloudSimulator } from './cloud/cloud.ts';
import { ROOT_PASSWORD } from './cloud/servers.ts';
import { DedicatedServer } from './dedicated/server.ts';
import type { Kube, Written } from './kubernetes/kube.ts';
import { joinCluster } from './kubernetes/kubelet.ts';
import {
  CLUSTER,
  INSTALL_IMAGE,
  infrastructure,
  JOIN_TOKEN,
  type MachineOptions,
  SSH_SPEC,
  secret,
  withMachine,
} from './manifests.ts';
import { RobotSimulator } from './robot/robot.ts';
import { type ListedServer, RESCUE_PASSWORD, storedKey } from './robot/servers.ts';
import type { Surroundings } from './surroundings.ts';

export function sshSecret(name: string, pair: KeyPair): Written {
  return secret(name, { 'sshkey-name': name, 'ssh-publickey': pair.public, 'ssh-privatekey': pair.private });
}

/** One user of the sandbox: a namespace, with Hetzner accounts of its own. Each test takes a new one. */
export class Tenant {
  readonly kube: Kube;
  readonly robot = new RobotSimulator();
  readonly cloud = new CloudSimulator(this.robot);
  readonly rescueKey = generateKeyPair();
  readonly osKey = generateKeyPair();
  readonly servers: DedicatedServer[] = [];
  /** Its kubelets leave their provider IDs and addresses to a cloud provider. */
  joinsUninitialized = false;
  readonly #surroundings: Surroundings;

  constructor(kube: Kube, surroundings: Surroundings) {
    this.kube = kube;
    this.#surroundings = surroundings;
  }

  get namespace(): string {
    return this.kube.namespace;
  }

  /** Texts that must never show in a log, an Event or a condition. */
  get secretTexts(): string[] {
    const keyLines = [this.rescueKey, this.osKey].map((pair) => pair.private.split('\n')[4] ?? '');
    const login = Buffer.from(`${this.robot.user}:${this.robot.password}`).toString('base64');
    return [this.robot.password, login, this.cloud.token, ROOT_PASSWORD, RESCUE_PASSWORD, JOIN_TOKEN, ...keyLines];
  }

  /** The Secret `hetzner`, with some values replaced. */
  credentials(changes: Record<string, string> = {}): Written {
    const { user, password } = this.robot;
    return secret('hetzner', {
      hcloud: this.cloud.token,
      'hetzner-robot-user': user,
      'hetzner-robot-password': password,
      ...changes,
    });
  }

  /** The Secrets that the sandbox's manifests refer to. */
  secrets(): Written[] {
    const kubeconfig = this.#surroundings.workload?.adminKubeconfig;
    return [
      this.credentials(),
      sshSecret('rescue-ssh', this.rescueKey),
      sshSecret('os-ssh', this.osKey),
      ...(kubeconfig ? [secret(`${CLUSTER}-kubeconfig`, { value: kubeconfig })] : []),
    ];
  }

  /** A server in Robot that boots, and joins the workload cluster if there is one. It starts off, with empty disks. */
  addServer(fields: Partial<ListedServer> = {}): DedicatedServer {
    const { folder, sshPort, workload } = this.#surroundings;
    const listing = this.listServer(fields);
    const server = new DedicatedServer(listing, join(folder, `server-${listing.number}`), sshPort);
    server.onNodeBooted = workload && ((node) => joinCluster(workload, node, this.joinsUninitialized));
    this.servers.push(server);
    return server;
  }

  /** From now on, a cloud server that boots has a system behind its address, which is added to `servers`. */
  bootCloudServersWithSsh(onFirstBoot?: (system: DedicatedServer) => void): void {
    const systems = new Map<number, DedicatedServer>();
    this.cloud.servers.onPowerOff = ({ id }) => void systems.get(id)?.powerOff();
    this.cloud.servers.onBoot = ({ id, ipv4 }, rescueKeys) => {
      const system = systems.get(id) ?? this.addServer({ ipv4 });
      if (!systems.has(id)) onFirstBoot?.(system);
      systems.set(id, system);
      this.robot.servers.delete(system.listing.number);
      system.listing.armedWith = rescueKeys?.map((key) => storedKey('cloud', key));
      system.powerCycle();
    };
  }

  /** A HetznerBareMetalMachine with its Machine and bootstrap Secret. */
  bareMetalMachine(name: string, spec: object = {}, options?: MachineOptions): Written[] {
    const sshSpec = { ...SSH_SPEC, portAfterInstallImage: this.#surroundings.sshPort };
    return withMachine(
      infrastructure('HetznerBareMetalMachine', name, { installImage: INSTALL_IMAGE, sshSpec, ...spec }),
      options,
    );
  }

  /** Lists a server in Robot, with no machine behind it. */
  listServer(fields: Partial<ListedServer> = {}): ListedServer {
    const number = this.#surroundings.nextServerNumber();
    const server = {
      number,
      name: '',
      ipv4: this.#surroundings.nextAddress(),
      additionalIPs: [],
      ipv6Net: `2001:db8:${number}::`,
      additionalSubnets: [],
      isCancelled: false,
      resetTypes: ['sw', 'hw', 'man'],
      ...fields,
    };
    this.robot.servers.set(server.number, server);
    return server;
  }
}
