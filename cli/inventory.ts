import { Command, Option } from 'commander';
import { HetznerBareMetalHost } from '../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../api/hetzner-cluster.ts';
import { hostItems } from '../domain/fleet/hosts.ts';
import { hasCode } from '../operator/client.ts';
import { Gathering } from './inventory/gather.ts';
import { readable, reportOf } from './inventory/report.ts';
import { EXIT, outputOption, print } from './output.ts';
import { Snapshot } from './snapshot.ts';

interface Flags {
  namespace?: string;
  kubeconfig?: string;
  deleted?: string[];
  output: string;
}

const HELP = `
It deletes nothing. It lists the Cloud project of each cluster, and that of HCLOUD_TOKEN.
Exit status: 0 if all is accounted for, 2 if something is leaked or unclaimed, 1 if anything could not be read.`;

export function inventoryCommand(): Command {
  return new Command('inventory')
    .description("list every host, and every Cloud resource with a cluster's labels, with its owner, age and price")
    .option('-n, --namespace <name>', 'this namespace alone')
    .addOption(new Option('-A, --all-namespaces', 'every namespace, which is the default').conflicts('namespace'))
    .option(
      '--deleted <namespace/cluster>',
      'confirm that no management cluster runs this unclaimed cluster, to get its commands; repeat it for more',
      (text: string, seen?: string[]) => [...(seen ?? []), text.trim()],
    )
    .option('--kubeconfig <path>', 'the management cluster (default: KUBECONFIG)')
    .addOption(outputOption('table', 'json'))
    .addHelpText('after', HELP)
    .action(inventory);
}

async function inventory(flags: Flags): Promise<void> {
  const own = await Snapshot.take(flags, []);
  const { client } = own;
  // A tenant may read its own namespace alone.
  const everywhere = flags.namespace
    ? undefined
    : await client.list(HetznerCluster).catch((error: unknown) => {
        if (!hasCode(error, 403)) throw error;
      });
  const namespace = everywhere ? undefined : own.namespace;
  const clusters = everywhere ?? own.list(HetznerCluster);
  const token = process.env.HCLOUD_TOKEN?.trim();
  const gathering = new Gathering({
    client,
    namespace,
    clusters,
    tokens: { HCLOUD_TOKEN: token },
    deleted: flags.deleted,
  });
  const { gaps } = gathering;
  if (!everywhere && !flags.namespace) gaps.add(`You may not list all namespaces, so only ${namespace} was read`);
  if (clusters.length === 0 && !token)
    gaps.add('No HetznerCluster names a Cloud project: set HCLOUD_TOKEN to list one');

  const resources = (await gathering.resources()).map(({ item }) => item);
  const hosts = await client.list(HetznerBareMetalHost, { namespace });
  const machines = await client.list(HetznerBareMetalMachine, { namespace, metadataOnly: true });
  const items = [...resources, ...hostItems(hosts, clusters, machines)].filter(
    (item) => !flags.namespace || item.namespace === flags.namespace,
  );
  for (const name of flags.deleted ?? []) {
    if (!items.some(({ cluster, state }) => cluster === name && state === 'unclaimed'))
      gaps.add(`Nothing of ${name} is unclaimed: give --deleted a name from the column CLUSTER`);
  }
  print(flags.output, reportOf(items, [...gaps]), readable);
  const hasLeaks = items.some(({ state }) => state === 'leaked' || state === 'unclaimed');
  process.exitCode = gaps.size > 0 ? EXIT.failed : hasLeaks ? EXIT.findings : EXIT.ok;
}
