import { symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { Cluster, Machine } from '../../../api/cluster-api.ts';
import { CONTROL_PLANE_LABEL } from '../../../api/names.ts';
import { readinessOf } from '../../../domain/nodes/node.ts';
import { KubeClient } from '../../../operator/client.ts';
import { type KubeObject, type Resource, Secret } from '../../../operator/objects.ts';
import { Clock } from '../../../time/clock.ts';
import type { DedicatedServer } from '../../harness/dedicated/server.ts';
import { Kube } from '../../harness/kubernetes/kube.ts';
import { CLUSTER } from '../../harness/manifests.ts';
import { shellBlocksOf } from '../../harness/manual.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { Terminal } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { note } from '../lab/progress.ts';
import { GATEWAY, METADATA } from './addresses.ts';
import type { Container } from './hetzner/containers.ts';
import type { Servers } from './hetzner/servers.ts';
import type { ClusterLab } from './lab.ts';
import { BINARY_MIRROR, IMAGE_REPOSITORY } from './mirror.ts';
import { CHECKS, type CheckNumber, type Result } from './report.ts';

export interface Node extends KubeObject {
  spec: { podCIDR?: string };
  status: {
    addresses?: { type: string; address: string }[];
    conditions?: { type: string; status: string }[];
    nodeInfo: { kubeletVersion: string };
  };
}
const Node: Resource<Node> = { apiVersion: 'v1', kind: 'Node', plural: 'nodes', clusterScoped: true };

export function addressOf({ status }: Node, type: 'InternalIP' | 'ExternalIP'): string | undefined {
  return status.addresses?.find((one) => one.type === type && !one.address.includes(':'))?.address;
}

/** The one by which `Servers.at` finds its container. */
export function mainAddressOf(node: Node): string | undefined {
  return addressOf(node, 'ExternalIP') ?? addressOf(node, 'InternalIP');
}

export function isControlPlane({ metadata: { labels = {} } }: KubeObject): boolean {
  return CONTROL_PLANE_LABEL in labels || 'node-role.kubernetes.io/control-plane' in labels;
}

export const namesOf = (objects: KubeObject[]): string[] => objects.map(({ metadata }) => metadata.name).sort();

/** One scenario's user and cluster. It has its own namespace and Hetzner accounts, so scenarios can run side by side. */
export class LabCluster {
  readonly lab: ClusterLab;
  readonly scenario: string;
  readonly tenant: Tenant;
  readonly servers: Servers;
  readonly terminal: Terminal;
  /** There once the first control plane is. */
  workload!: Kube;
  /** Where its objects are: the lab's management cluster, until they are moved. */
  management: Kube;
  #findings: string[] = [];
  readonly #ended = new AbortController();

  /** A user who has followed the manual as far as the hosts. */
  static async begin(lab: ClusterLab, scenario: string): Promise<LabCluster> {
    const cluster = new LabCluster(lab, scenario, await lab.sandbox.addTenant(scenario));
    await cluster.tenant.kube.kubectl(['delete', 'secrets', '--all']);
    await cluster.follow('how-to/create-from-a-flavour', 'Store the credentials');
    await cluster.follow('how-to/create-from-a-flavour', 'Store an SSH key');
    cluster.#showMachines();
    return cluster;
  }

  private constructor(lab: ClusterLab, scenario: string, tenant: Tenant) {
    const { management, operatorEnv, surroundings } = lab.sandbox;
    const { cloud, robot, osKey } = tenant;
    this.lab = lab;
    this.scenario = scenario;
    this.tenant = tenant;
    this.management = tenant.kube;
    this.servers = lab.hetzner.serve(tenant);
    this.terminal = new Terminal(join(surroundings.folder, scenario));
    this.terminal.isQuiet = true;
    symlinkSync(lab.release, join(this.terminal.folder, 'out'));
    cloud.sshKeys.add('admin', osKey.public);
    const kubeconfig = parse(management.adminKubeconfig);
    kubeconfig.contexts[0].context.namespace = scenario;
    Object.assign(this.terminal.env, operatorEnv, {
      KUBECONFIG: management.writeFile(`${scenario}.kubeconfig`, JSON.stringify(kubeconfig)),
      HCLOUD_TOKEN: cloud.token,
      HETZNER_ROBOT_USER: robot.user,
      HETZNER_ROBOT_PASSWORD: robot.password,
      KUBERNETES_BINARY_MIRROR: BINARY_MIRROR,
      KUBERNETES_IMAGE_REPOSITORY: IMAGE_REPOSITORY,
      METADATA_SERVICE_IP: METADATA,
      HCLOUD_NAME_SERVERS: GATEWAY,
    });
    lab.sandbox.onStop(() => this.end());
  }

  note(text: string): void {
    note(text.trimEnd().replaceAll(/^/gm, `${this.scenario}: `));
  }

  /** Shows it now, and under the current check in the closing report. */
  found(text: string): void {
    this.#findings.push(text);
    this.note(text);
  }

  /** A check that fails goes into the report, and the scenario goes on. */
  async check(check: CheckNumber, steps: (cluster: LabCluster) => Promise<unknown>): Promise<boolean> {
    this.note(`Check ${check}: ${CHECKS[check]}`);
    const result: Result = { check, scenario: this.scenario, outcome: 'passed', findings: [] };
    this.#findings = result.findings;
    await steps(this).catch((error: Error) => {
      result.outcome = 'FAILED';
      this.found(error.message);
    });
    this.lab.report.results.push(result);
    this.note(`Check ${check} ${result.outcome}`);
    return result.outcome === 'passed';
  }

  skip(check: CheckNumber, why: string): void {
    this.lab.report.results.push({ check, scenario: this.scenario, outcome: 'skipped', findings: [why] });
    this.note(`Check ${check} is skipped, since ${why}`);
  }

  /** The deadlines are for a busy machine. */
  until<T>(what: string, holds: Parameters<typeof until<T>>[1], minutes = 10): Promise<T> {
    return until(what, holds, minutes * 60_000, 2000);
  }

  /** Runs a round every few seconds until the scenario ends. The next round makes up for one that fails. */
  keepDoing(round: () => Promise<void>): void {
    const { signal } = this.#ended;
    const next = (): void => {
      if (!signal.aborted) void round().then(later, later);
    };
    const later = (): void => void setTimeout(next, 3000).unref();
    next();
  }

  end(): void {
    this.#ended.abort();
    this.workload?.client.close();
  }

  async type(commands: string): Promise<string> {
    this.note(commands.trim().replaceAll(/^/gm, '$ '));
    return this.terminal.type(commands);
  }

  /** Types the commands under a heading of the manual, with the user's own values in place of its examples. */
  follow(page: string, heading: string, values: Record<string, string> = {}): Promise<string> {
    const block = shellBlocksOf(page).find((one) => one.heading === heading);
    if (!block) throw new Error(`docs/${page}.md has no commands under "${heading}"`);
    let { commands } = block;
    for (const [example, value] of Object.entries(values)) {
      if (!commands.includes(example)) throw new Error(`"${heading}" of docs/${page}.md has no ${example}`);
      commands = commands.replaceAll(example, value);
    }
    return this.type(commands);
  }

  /** Orders a dedicated server, and lists it as the manual does. */
  async addHost(pool: string): Promise<DedicatedServer> {
    const server = this.servers.addDedicated();
    const number = { '1001': String(server.listing.number) };
    await this.follow('how-to/create-from-a-flavour', 'List the hosts', { ...number, 'pool workers': `pool ${pool}` });
    await this.follow('how-to/create-from-a-flavour', 'Choose the disks', number);
    return server;
  }

  /** Waits for `kubeadm init`. */
  async connect(): Promise<void> {
    const { kube } = this.tenant;
    const isInitialized = async (): Promise<unknown> =>
      (await kube.get(Cluster, CLUSTER)).status?.initialization?.controlPlaneInitialized;
    await this.until('the first control plane', isInitialized, 15);
    const decode = (text = ''): string => Buffer.from(text, 'base64').toString();
    const text = decode((await kube.get(Secret, `${CLUSTER}-kubeconfig`)).data?.value);
    const path = join(this.terminal.folder, `${CLUSTER}.kubeconfig`);
    writeFileSync(path, text, { mode: 0o600 });
    const { clusters, users } = parse(text);
    const [{ cluster }, { user }] = [clusters[0], users[0]];
    const tls = {
      ca: decode(cluster['certificate-authority-data']),
      cert: decode(user['client-certificate-data']),
      key: decode(user['client-key-data']),
    };
    this.workload = new Kube(new KubeClient({ server: cluster.server, tls, timeoutMs: 15_000 }, new Clock()), path);
  }

  /** In the workload cluster. */
  kubectl(...args: string[]): Promise<string> {
    return this.workload.kubectl(['--request-timeout=1m', ...args]);
  }

  nodes(): Promise<Node[]> {
    return this.workload.list(Node);
  }

  machines(): Promise<Machine[]> {
    return this.management.list(Machine);
  }

  containerOf(node: Node): Container {
    const container = this.servers.at(mainAddressOf(node));
    if (!container) throw new Error(`No server runs for the Node ${node.metadata.name}`);
    return container;
  }

  /** Until there are this many Machines and no others, all Ready, each with a Ready Node. */
  untilWhole(count: number, minutes = 20): Promise<Node[]> {
    const wholeNodes = async (): Promise<Node[] | undefined> => {
      const [machines, nodes] = await Promise.all([this.machines(), this.nodes()]);
      const isReady = ({ status }: Machine): boolean =>
        status?.conditions?.find(({ type }) => type === 'Ready')?.status === 'True';
      const ready = [...machines.filter(isReady), ...nodes.filter((node) => readinessOf(node) === 'True')];
      return machines.length === count && nodes.length === count && ready.length === 2 * count ? nodes : undefined;
    };
    return this.until(`${count} Ready Machines and Nodes`, wholeNodes, minutes);
  }

  #showMachines(): void {
    let shown = new Map<string, string>();
    this.keepDoing(async () => {
      const phases = new Map((await this.machines()).map((machine) => [machine.metadata.name, stateOf(machine)]));
      for (const [name, phase] of phases) if (shown.get(name) !== phase) this.note(`  ${name}: ${phase}`);
      for (const name of shown.keys()) if (!phases.has(name)) this.note(`  ${name}: gone`);
      shown = phases;
    });
  }
}

function stateOf({ metadata, status }: Machine): string {
  if (metadata.deletionTimestamp) return 'deleting';
  if (!status?.nodeRef) return 'waiting for its Node';
  return status.conditions?.find(({ type }) => type === 'Ready')?.status === 'True' ? 'Ready' : 'not Ready';
}
