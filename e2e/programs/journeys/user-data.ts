import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { parse } from 'yaml';
import { CLOUD, DEDICATED, type NodeKind, nodeFirewallScript } from '../../../tools/templates/firewalls.ts';
import { readText } from '../../harness/dedicated/files.ts';
import { metaDataOf } from '../../harness/dedicated/first-boot.ts';
import type { Tenant } from '../../harness/tenant.ts';
import type { Terminal } from '../../harness/terminal.ts';

interface NodeData {
  name: string;
  kind: NodeKind;
  /** The one that its kubelet should use. */
  address?: string | null;
  userData: string;
}

/** What cloud-init and set-node-address make of each server's user data. */
function nodesOf({ cloud, servers }: Tenant): NodeData[] {
  const ofCloud = cloud.servers.list.map(({ name, userData = '', private_net }) => {
    const address = private_net[0]?.ip;
    assert.match(userData, /set-node-address \|\| exit/);
    return { name, kind: CLOUD, address, userData: userData.replaceAll(': NODE_ADDRESS', `: ${address}`) };
  });
  const ofDedicated = servers.map((server) => {
    const root = join(server.disk(server.hardware.disks[0]?.wwn ?? ''), 'root');
    const metaData = metaDataOf(root);
    const template = readText(root, 'var/lib/cloud/seed/nocloud-net/user-data') ?? '';
    const userData = template.replaceAll(/{{ ds\.meta_data\.(\w+) }}/g, (_all, key) => `${metaData[key]}`);
    return { name: server.listing.name, kind: DEDICATED, address: metaData.vswitch_ip, userData };
  });
  return [...ofCloud, ...ofDedicated];
}

/** Shows the real kubeadm the configuration that reached each server. */
export async function validateUserData(terminal: Terminal, tenant: Tenant): Promise<void> {
  for (const { name, kind, address, userData } of nodesOf(tenant)) {
    const files: { path: string; content: string }[] = parse(userData).write_files;
    const contentOf = (path: RegExp): string => files.find((file) => path.test(file.path))?.content.trim() ?? '';
    const scripts = files.filter(({ path }) => path.startsWith('/usr/local/sbin/'));
    assert(scripts.length >= 3);
    for (const { path, content } of scripts) {
      const script = basename(path);
      const source =
        script === 'node-firewall' ? nodeFirewallScript(kind) : readFileSync(`tools/templates/${script}.sh`, 'utf8');
      assert.equal(content.trim(), source.trim());
    }
    assert.match(userData, /install-kubernetes v1\.34\.3 /);
    const configuration = contentOf(/^\/run\/kubeadm\/kubeadm.*\.yaml$/);
    assert.equal(/name: node-ip\s+value: '?([\d.]+)/.exec(configuration)?.[1], address);
    writeFileSync(join(terminal.folder, `${name}.yaml`), configuration);
    await terminal.type(`kubeadm config validate --config ${name}.yaml`);
  }
}
