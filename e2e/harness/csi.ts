import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join, resolve } from 'node:path';
import { Child } from './child.ts';
import type { Sandbox } from './sandbox.ts';
import { listen } from './simulator.ts';
import type { Tenant } from './tenant.ts';
import { until } from './until.ts';

export const CSI_BIN_DIR = process.env.CSI_BIN_DIR && resolve(process.env.CSI_BIN_DIR);

/** With the flags of Hetzner's chart. */
const SIDECARS = {
  'csi-attacher': ['--default-fstype=ext4'],
  'csi-resizer': [],
  'csi-provisioner': [
    '--feature-gates=Topology=true',
    '--default-fstype=ext4',
    '--extra-create-metadata',
    '--strict-topology',
  ],
};

/** Hetzner's real CSI controller and its three sidecars, between the workload cluster and a tenant's Cloud project. */
export class CsiController {
  readonly #programs: Child[] = [];

  /** `location` stands for that of the node that the controller's pod would run on. */
  static async start(sandbox: Sandbox, tenant: Tenant, location = 'fsn1'): Promise<CsiController> {
    if (!CSI_BIN_DIR) throw new Error('CSI_BIN_DIR is not set');
    if (Object.keys(networkInterfaces()).some((name) => name !== 'lo'))
      throw new Error('Run the CSI driver in a network namespace that has only loopback, with make test ONLY=journeys');
    const { address, folder } = sandbox.surroundings;
    const controller = new CsiController();
    // The driver probes the metadata service as it starts, even with a location in its environment. With a proxy, it
    // dials that in the service's place. This one forwards nothing, and Go uses none for the simulator on loopback.
    const deadEnd = await listen(address, () => ({ status: 404 }));
    sandbox.onStop(() => controller.stop().then(() => deadEnd.close()));
    const run = (program: string, args: string[], env?: NodeJS.ProcessEnv): void => {
      const command = [join(CSI_BIN_DIR, program), ...args];
      controller.#programs.push(new Child(command, join(folder, `${program}.log`), env).start());
    };

    const socket = join(folder, `csi-${new URL(deadEnd.url).port}.sock`);
    run('hcloud-csi-driver', ['-controller'], {
      CSI_ENDPOINT: `unix://${socket}`,
      ENABLE_METRICS: 'false',
      HCLOUD_ENDPOINT: sandbox.operatorEnv.HCLOUD_ENDPOINT,
      HCLOUD_TOKEN: tenant.cloud.token,
      HCLOUD_VOLUME_DEFAULT_LOCATION: location,
      HCLOUD_POLLING_INTERVAL_SECONDS: '1',
      HTTP_PROXY: deadEnd.url,
    });
    await until("the CSI driver's socket", () => existsSync(socket));
    const connections = [`--csi-address=${socket}`, `--kubeconfig=${sandbox.workload.admin.kubeconfigPath}`];
    for (const [program, flags] of Object.entries(SIDECARS)) run(program, [...flags, ...connections]);
    return controller;
  }

  async stop(): Promise<void> {
    await Promise.all(this.#programs.map((program) => program.stop()));
  }
}
