import { readFile } from 'node:fs/promises';
import { Command, Option } from 'commander';
import { stringify } from 'yaml';
import { Cluster } from '../api/cluster-api.ts';
import { HetznerCluster } from '../api/hetzner-cluster.ts';
import { clusterNameOf } from '../domain/clusters/owners.ts';
import { secretText } from '../operator/secrets.ts';
import { addOnDifferences, addOnsOf, assertNamesFree, tieAddOns } from './create/add-ons.ts';
import { provideClass, write } from './create/apply.ts';
import { assertMayWrite, checkCloud } from './create/cloud-checks.ts';
import { readCredentials } from './create/credentials.ts';
import { assertDisksNamed, hasSameHosts, planHosts } from './create/hosts.ts';
import { parseDedicated, parseFile, settingsOf } from './create/input.ts';
import { saveKubeconfig } from './create/kubeconfig.ts';
import { clusterOf, differences, hostOf, type Topology, topologyOf } from './create/manifests.ts';
import { follow } from './create/progress.ts';
import { SETTINGS, type Settings } from './create/settings.ts';
import { diagnosis } from './doctor.ts';
import { parseDuration } from './flag-values.ts';
import { EXIT, printable } from './output.ts';
import { Snapshot } from './snapshot.ts';

interface Flags {
  file?: string;
  dryRun?: boolean;
  timeout?: number;
  namespace?: string;
  kubeconfig?: string;
}

/** As long as the class gives a machine to become a Node. */
const TIMEOUT_MS = { cloud: 30 * 60_000, dedicated: 180 * 60_000 };

const HELP = `
The credentials come from HCLOUD_TOKEN and, for dedicated servers, HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD,
or from the namespace's Secret "hetzner". It needs helm, to render the add-ons.
A chart from a registry or repository is taken at the pinned version, unless its address has a tag.
It can be interrupted and run again, and never changes a Cluster that exists.
Exit status: 0 once the Nodes are Ready, 2 if the cluster is stuck, 1 if it could not be created.`;

const DRY_RUN_NOTE = `# The namespace also needs the ClusterClass "hetzner", the Secret "hetzner" and, for dedicated servers, "robot-ssh".\n`;

function settingFlag(key: keyof Settings, argument = ''): Option {
  const schema = SETTINGS.properties[key] as { description?: string; default?: string | number | boolean };
  const fallback = schema.default ? ` (default: ${schema.default})` : '';
  const name = key.replaceAll(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
  return new Option(`--${name} ${argument}`.trim(), `${schema.description}${fallback}`);
}

export function createCommand(): Command {
  const command = new Command('create')
    .description('create a cluster of the ClusterClass with its add-ons, and wait for its Nodes')
    .argument('[name]', "the Cluster's name (default: the file's)")
    .option('-f, --file <path>', 'read the settings from a YAML file; flags win over it');
  const options = [
    settingFlag('kubernetesVersion', '<version>'),
    settingFlag('location', '<name>'),
    settingFlag('sshKey', '<name>'),
    settingFlag('private'),
    settingFlag('controlPlanes', '<count>'),
    settingFlag('controlPlaneType', '<type>'),
    settingFlag('workers', '<count>'),
    settingFlag('workerType', '<type>'),
    new Option(
      '--dedicated <number:disks>',
      'a dedicated worker, and the disks to overwrite: WWNs, or a rule such as minSizeGB=400; repeat it for more',
    ).argParser((text, seen?: object[]) => [...(seen ?? []), parseDedicated(text)]),
    settingFlag('raid'),
    settingFlag('cniChart', '<chart>'),
    settingFlag('csiChart', '<chart>'),
  ];
  for (const option of options) command.addOption(option);
  return command
    .option('--dry-run', 'print the manifests, with no secret in them; it asks neither Hetzner nor a cluster')
    .option('--timeout <duration>', 'how long to wait (default: 30m, or 3h with dedicated servers)', parseDuration)
    .option('-n, --namespace <name>', "the cluster's namespace (default: the current one)")
    .option('--kubeconfig <path>', 'the management cluster (default: KUBECONFIG)')
    .addHelpText('after', HELP)
    .action(create);
}

async function create(
  name: string | undefined,
  { file, dryRun, timeout, namespace, kubeconfig, ...given }: Flags,
): Promise<void> {
  const settings = settingsOf(file ? await readSettings(file) : {}, { name, ...given });
  if (dryRun) return printManifests(settings, namespace);
  const management = await Snapshot.take({ namespace, kubeconfig }, [Cluster]);
  const existing = management.get(Cluster, settings.name);
  if (existing) await assertSame(management, existing, settings);
  else await build(management, settings);
  await tieAddOns(management, settings);

  const { controlPlanes, workers, dedicated, cniChart } = settings;
  const problem = await follow(management.client, {
    namespace: management.namespace,
    name: settings.name,
    machineCount: controlPlanes + workers + dedicated.length,
    hasCni: cniChart !== 'none',
    timeoutMs: timeout ?? TIMEOUT_MS[dedicated.length > 0 ? 'dedicated' : 'cloud'],
  });
  if (problem) await explain(problem, settings.name, { namespace: management.namespace, kubeconfig });
  else await handOver(management, settings.name);
}

function readSettings(file: string): Promise<Record<string, unknown>> {
  return readFile(file, 'utf8')
    .then(parseFile)
    .catch((error: Error) => Promise.reject(new Error(`cannot read ${file}: ${error.message}`)));
}

async function printManifests(settings: Settings, namespace?: string): Promise<void> {
  if (!settings.sshKey) throw new Error('--dry-run does not ask Hetzner for the SSH key: set --ssh-key');
  for (const server of settings.dedicated) assertDisksNamed(server, settings);
  const hosts = settings.dedicated.map((server) => hostOf(settings, server));
  const documents = [...hosts, ...(await addOnsOf(settings)), clusterOf(settings)].map((object) =>
    stringify({ ...object, metadata: { ...object.metadata, namespace } }, { version: '1.1', lineWidth: 0 }),
  );
  process.stdout.write([DRY_RUN_NOTE, ...documents].join('---\n'));
}

/** A forgotten flag must not scale a running cluster down, or upgrade it. Nor may a new one pass for applied. */
async function assertSame(management: Snapshot, { metadata, spec }: Cluster, settings: Settings): Promise<void> {
  const { client, namespace } = management;
  if (metadata.deletionTimestamp)
    throw new Error(`the Cluster ${metadata.name} is being deleted: wait until it has gone`);
  // It refuses the token of another project.
  if (process.env.HCLOUD_TOKEN?.trim()) await readCredentials(client, namespace, false);
  const changed = [
    ...differences(topologyOf(settings), (spec as { topology?: Topology }).topology).filter(
      (key) => key !== 'sshKey' || settings.sshKey,
    ),
    ...((await hasSameHosts(client, namespace, settings)) ? [] : ['dedicated']),
    ...(await addOnDifferences(management, settings)),
  ];
  if (changed.length === 0) return console.log(`The Cluster ${metadata.name} exists`);
  const remedy = `repeat the command that created it, choose another name, or change it with kubectl edit cluster ${metadata.name}`;
  throw new Error(`the Cluster ${metadata.name} exists, and differs in ${changed.join(', ')}: ${remedy}`);
}

/** Every check comes before the first write, and the Cluster, which alone buys anything, is written last. */
async function build(management: Snapshot, asked: Settings): Promise<void> {
  const { client, namespace } = management;
  const credentials = await readCredentials(client, namespace, asked.dedicated.length > 0);
  const { sshKey, text } = await checkCloud(credentials, asked);
  const settings = { ...asked, sshKey };
  const hosts = await planHosts(client, namespace, credentials, settings);
  const addOns = await addOnsOf(settings);
  await assertNamesFree(management, settings);
  await assertMayWrite(credentials);
  console.log(`${text}\n`);

  await provideClass(client, namespace, topologyOf(settings));
  await credentials.store();
  for (const object of [...hosts, ...addOns]) await write(client, namespace, object, 'patch');
  await write(client, namespace, clusterOf(settings), 'keep');
}

async function explain(
  problem: string,
  name: string,
  flags: { namespace: string; kubeconfig?: string },
): Promise<void> {
  const diagnose = async (): Promise<string> => {
    const snapshot = await Snapshot.take(flags, []);
    return snapshot.list(HetznerCluster).some((each) => clusterNameOf(each) === name) ? diagnosis(name, flags) : '';
  };
  // The cluster costs money, so what follows must be said even while the management cluster is down.
  const findings = await diagnose().catch((error: Error) => `doctor could not run: ${printable(error.message)}\n`);
  console.log(`\n${printable(problem)}\n\n${findings}`);
  console.log('The cluster stays, and goes on within ten minutes of a fix. Run this command again to follow it.');
  console.log(`To stop paying for it, run: kubectl delete cluster ${name} -n ${flags.namespace}`);
  process.exitCode = EXIT.findings;
}

async function handOver(management: Snapshot, name: string): Promise<void> {
  const path = await saveKubeconfig(name, secretText(await management.secret(`${name}-kubeconfig`), 'value') ?? '');
  console.log(`\nThe cluster is up. Try: kubectl --kubeconfig ${path} get nodes`);
}
