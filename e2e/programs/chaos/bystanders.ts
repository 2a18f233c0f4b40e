import type { DedicatedServer } from '../../harness/dedicated/server.ts';
import type { Tenant } from '../../harness/tenant.ts';

/** A namesake cluster's labels: all that tells it from ours is its namespace. */
export const NAMESAKE = {
  'caph-cluster-demo': 'owned',
  'capi.syself.com/cluster': 'demo',
  'capi.syself.com/namespace': 'elsewhere',
};

/** Other people's resources in the same accounts, made to look as much like ours as they can. */
export class Bystanders {
  readonly ids: number[];
  readonly #server: DedicatedServer;

  constructor(tenant: Tenant, machineName: string) {
    const { cloud, robot } = tenant;
    const identity = { name: 'bystander', labels: NAMESAKE };
    const subnets = [{ type: 'cloud', ip_range: '10.0.0.0/24', network_zone: 'eu-central' }];
    const network = cloud.networks.add({ ...identity, ip_range: '10.0.0.0/16', subnets });
    const labels = { ...NAMESAKE, 'machine.caph-name': machineName, machine_type: 'control_plane' };
    this.#server = tenant.addServer();
    const { number } = this.#server.listing;
    const resources = [
      network,
      cloud.servers.add({ ...identity, labels, networks: [network.id] }),
      cloud.loadBalancers.add({ ...identity, network: network.id }),
      cloud.firewalls.add(identity),
      cloud.placementGroups.add(identity),
      robot.vSwitches.add({ name: 'demo.elsewhere', vlan: 4010, members: new Map([[number, 'ready']]) }),
    ];
    this.ids = [number, ...resources.map(({ id }) => id)];
  }

  /** The writes that name one of them, and whatever has happened to the dedicated server. */
  harm({ cloud, robot }: Tenant): string[] {
    const naming = new RegExp(`(?<![\\w.:-])(${this.ids.join('|')})(?![\\w.:-])|:(${this.ids.join('|')})[,}]`);
    const writes = [...cloud.writes, ...robot.writes].filter(({ path, body }) => naming.test(`${path} ${body}`));
    return [...writes.map(({ line }) => line), ...this.#server.history];
  }
}
