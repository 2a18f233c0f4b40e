import { stringify } from 'yaml';
import { HetznerBareMetalHost } from '../api/hetzner-bare-metal-host.ts';
import type { RobotServer } from '../hetzner/robot/schemas.ts';
import { printable, table } from './output.ts';

/** The label by which CAPH's templates and ours select hosts. */
export const POOL_LABEL = 'baremetal-pool';

interface Discovered {
  number: number;
  name: string;
  product: string;
  datacenter: string;
  ipv4: string | null;
  /** Why it gets no manifest. */
  note?: string;
  manifest?: object;
}

const WARNING = `# A machine that claims one of these hosts reboots it and erases its disks. Keep only servers that are free for that.
# Robot does not know the disks: add spec.rootDeviceHints to each host.
`;

function whyUnusable({ cancelled, status, server_ip }: RobotServer): string | undefined {
  if (cancelled) return 'cancelled';
  if (status !== 'ready') return `Robot reports it as "${status}"`;
  return server_ip ? undefined : 'no IPv4 address';
}

/** Robot's product names hold blanks and trade mark signs. */
function labelValue(text: string): string {
  return (text.toLowerCase().match(/[a-z0-9]+/g) ?? []).join('-').slice(0, 63).replace(/-$/, '');
}

export function describeServer(server: RobotServer, placement: { namespace?: string; pool?: string }): Discovered {
  const { server_number: number, server_name: name, product, dc: datacenter, server_ip: ipv4 } = server;
  const facts = { number, name, product, datacenter, ipv4 };
  const note = whyUnusable(server);
  if (note) return { ...facts, note };
  const labels = { product: labelValue(product), datacenter: labelValue(datacenter), [POOL_LABEL]: placement.pool };
  const manifest = {
    apiVersion: HetznerBareMetalHost.apiVersion,
    kind: HetznerBareMetalHost.kind,
    metadata: { name: `host-${number}`, namespace: placement.namespace, labels },
    spec: { serverID: number, description: printable(`${name} (${product}, ${ipv4})`).trim() },
  };
  return { ...facts, manifest };
}

export function asYaml(servers: Discovered[]): string {
  if (servers.length === 0) return '# The account has no servers.';
  const notes = servers
    .filter(({ note }) => note)
    .map(({ number, name, note }) => `# ${printable(`Left out: server ${number} "${name}": ${note}`)}\n`);
  // Kubernetes reads YAML 1.1, in which a pool called "no" or "on" needs quotes.
  const manifests = servers.flatMap(({ manifest }) =>
    manifest ? `---\n${stringify(manifest, { version: '1.1' })}` : [],
  );
  return [WARNING, ...notes, ...manifests].join('').trimEnd();
}

export function asTable(servers: Discovered[]): string {
  return table(servers, {
    number: (server) => server.number,
    name: (server) => server.name,
    product: (server) => server.product,
    datacenter: (server) => server.datacenter,
    ipv4: (server) => server.ipv4,
    note: (server) => server.note,
  });
}
