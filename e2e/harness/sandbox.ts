import { rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Child } from './child.ts';
import { answerAsCloud } from './cloud/cloud.ts';
import { isNatGateway } from './cloud/nat-gateways.ts';
import { addressesOfNode, joinAsNode } from './cloud/nodes.ts';
import { ControlPlane } from './kubernetes/control-plane.ts';
import { installProvider, OPERATOR_NAMESPACE } from './kubernetes/install.ts';
import type { Written } from './kubernetes/kube.ts';
import { Kubelet } from './kubernetes/kubelet.ts';
import { Loan, type Spares } from './kubernetes/loan.ts';
import { BUNDLE, type OperatorOptions, OperatorProcess } from './operator.ts';
import { answerAsRobot } from './robot/robot.ts';
import { type Listener, listen } from './simulator.ts';
import { Surroundings } from './surroundings.ts';
import { Tenant } from './tenant.ts';

export interface SandboxOptions {
  /** A second control plane, which every tenant's cluster `demo` points at. */
  hasWorkloadCluster?: boolean;
  /** A workload cluster with the scheduler, and the controllers for StatefulSets and volumes. See `PodRunner`. */
  runsPods?: boolean;
  /** The management cluster's garbage collector and namespace controller. */
  collectsGarbage?: boolean;
  /** In place of ours. */
  crds?: Written[];
  /** Sets a management cluster up, in place of our CRDs and RBAC and the stand-in for Cluster API. */
  install?: (plane: ControlPlane) => Promise<void>;
  /** False leaves it to the caller to launch one. */
  operator?: OperatorOptions | false;
  /** Control planes are borrowed from these, unless `crds` or `install` asks for one of its own. */
  spares?: Spares;
}

type Role = 'management' | 'workload';

/** Real Kubernetes, the built operator and a simulated Hetzner, all on loopback. */
export class Sandbox {
  readonly surroundings = new Surroundings();
  readonly tenants: Tenant[] = [];
  readonly operators: OperatorProcess[] = [];
  management!: ControlPlane;
  /** Where the operator finds the management cluster and Hetzner. */
  operatorEnv: NodeJS.ProcessEnv = {};
  readonly #cleanUps: (() => unknown)[] = [];
  #launchCount = 0;

  get operator(): OperatorProcess {
    const [first] = this.operators;
    if (!first) throw new Error('No operator has been launched');
    return first;
  }

  get workload(): ControlPlane {
    if (!this.surroundings.workload) throw new Error('Start the sandbox with hasWorkloadCluster');
    return this.surroundings.workload;
  }

  async start(options: SandboxOptions = {}): Promise<this> {
    const { runsPods, hasWorkloadCluster = runsPods, operator = {}, spares } = options;
    [this.management] = await Promise.all([
      this.startManagement('management', options),
      hasWorkloadCluster && this.startWorkload('workload', spares),
    ]);
    if (runsPods) for (const program of this.workload.podPrograms) program.start();
    const robot = await this.#listen((request) =>
      answerAsRobot(
        this.tenants.map((tenant) => tenant.robot),
        request,
      ),
    );
    const cloud = await this.#listen((request) =>
      answerAsCloud(
        this.tenants.map((tenant) => tenant.cloud),
        request,
      ),
    );
    this.operatorEnv = {
      KUBECONFIG: await this.operatorKubeconfig(this.management),
      ROBOT_ENDPOINT: robot.url,
      HCLOUD_ENDPOINT: `${cloud.url}/v1`,
    };
    if (operator) await this.launchOperator(operator);
    return this;
  }

  /**
   * Leader election is off unless a flag turns it on, so that a restart need not wait for the Lease. Likewise this build
   * leaves a running node's disks unread for hours, so that a long test can count what a server is sent.
   */
  async launchOperator({ flags = [], env, program }: OperatorOptions = {}): Promise<OperatorProcess> {
    const { address, folder, sshPort } = this.surroundings;
    const readings = (program ?? BUNDLE) === BUNDLE ? ['--disk-health-interval=12h'] : [];
    const operator = await OperatorProcess.launch(address, join(folder, `operator-${this.#launchCount++}.log`), {
      program,
      flags: ['--leader-elect=false', `--rescue-ssh-port=${sshPort}`, ...readings, ...flags],
      env: { ...this.operatorEnv, ...env },
    });
    this.operators.push(operator);
    this.onStop(() => operator.stop());
    return operator;
  }

  /** A new namespace with its Secrets, and empty Hetzner accounts. */
  async addTenant(namespace = `tenant-${this.tenants.length + 1}`): Promise<Tenant> {
    const tenant = new Tenant(this.management.admin.in(namespace), this.surroundings);
    this.tenants.push(tenant);
    this.onStop(() => Promise.all(tenant.servers.map((server) => server.powerOff())));
    await tenant.kube.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } }, tenant.secrets());
    return tenant;
  }

  /** A node's credentials for the workload cluster. */
  async kubelet(nodeName: string): Promise<Kubelet> {
    const kubelet = await Kubelet.connect(this.workload, nodeName);
    this.onStop(() => kubelet.client.close());
    return kubelet;
  }

  /** From now on, each of the tenant's cloud servers joins the workload cluster when it boots, and files a CSR. */
  bootCloudServersAsNodes(tenant: Tenant): void {
    tenant.cloud.servers.onBoot = (server, rescueKeys) => {
      const join = (kubelet: Kubelet): Promise<unknown> =>
        tenant.joinsUninitialized ? kubelet.joinUninitialized(addressesOfNode(server)[0]) : joinAsNode(kubelet, server);
      if (!rescueKeys && !isNatGateway(server)) void this.kubelet(server.name).then(join);
    };
  }

  onStop(cleanUp: () => unknown): void {
    this.#cleanUps.unshift(cleanUp);
  }

  /** Ends all that runs, and leaves the folder. */
  async halt(): Promise<void> {
    for (const cleanUp of this.#cleanUps.splice(0)) await cleanUp();
  }

  /** With KEEP_SANDBOX set, the folder with the logs stays. */
  async stop(): Promise<void> {
    await this.halt();
    if (process.env.KEEP_SANDBOX) process.stderr.write(`Kept ${this.surroundings.folder}\n`);
    else rmSync(this.surroundings.folder, { recursive: true, force: true, maxRetries: 5 });
  }

  async startControlPlane(role: Role, name: string = role): Promise<ControlPlane> {
    const { address, folder } = this.surroundings;
    const plane = await ControlPlane.start({ role, address, folder: join(folder, name) });
    this.onStop(() => plane.stop());
    return plane;
  }

  async #listen(handle: Parameters<typeof listen>[1]): Promise<Listener> {
    const listener = await listen(this.surroundings.address, handle);
    this.onStop(() => listener.close());
    return listener;
  }

  /** Tenants and servers that are added from now on belong to this workload cluster. */
  async startWorkload(name?: string, spares?: Spares): Promise<void> {
    const loan = spares && (await this.#borrow(spares, 'workload'));
    this.surroundings.workload = loan?.plane ?? (await this.startControlPlane('workload', name));
    this.workload.controllerManager.start();
  }

  /** A second one is the target of a move. */
  async startManagement(name: string, options: SandboxOptions = {}): Promise<ControlPlane> {
    const { crds, install = (plane) => installProvider(plane, crds), collectsGarbage, spares } = options;
    const isUsual = !options.install && !crds;
    const loan = spares && isUsual ? await this.#borrow(spares, 'management', install) : undefined;
    const plane = loan?.plane ?? (await this.startControlPlane('management', name));
    if (!loan) await install(plane);
    if (!options.install) this.superviseStandIn(plane, loan);
    if (collectsGarbage) plane.controllerManager.start();
    return plane;
  }

  async #borrow(spares: Spares, role: Role, install?: SandboxOptions['install']): Promise<Loan> {
    const loan = await Loan.take(spares, { role, address: this.surroundings.address }, install);
    this.onStop(() => loan.end());
    return loan;
  }

  async operatorKubeconfig(plane: ControlPlane): Promise<string> {
    const { status } = await plane.admin.client.request<{ status: { token: string } }>({
      method: 'POST',
      url: `/api/v1/namespaces/${OPERATOR_NAMESPACE}/serviceaccounts/caph-controller-manager/token`,
      data: { spec: { expirationSeconds: 7 * 86_400 } },
    });
    const kubeconfig = plane.kubeconfigFor({ token: status.token }, OPERATOR_NAMESPACE);
    return plane.writeFile('operator.kubeconfig', kubeconfig);
  }

  superviseStandIn({ admin }: ControlPlane, loan?: Loan): void {
    const command = [process.execPath, '--no-opt', 'tools/run.js', 'e2e/harness/cluster-api/stand-in.ts'];
    const env = { KUBECONFIG: admin.kubeconfigPath };
    const standIn = new Child(command, join(dirname(admin.kubeconfigPath), 'cluster-api.log'), env);
    if (loan) loan.run(standIn);
    else standIn.start();
    const supervisor = setInterval(() => standIn.isRunning || standIn.start(), 1000);
    this.onStop(() => {
      clearInterval(supervisor);
      return loan ? undefined : standIn.stop();
    });
  }
}
