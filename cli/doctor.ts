import { Command } from 'commander';
import { Cluster, Machine } from '../api/cluster-api.ts';
import { HCloudMachine } from '../api/hcloud-machine.ts';
import { HCloudMachineTemplate } from '../api/hcloud-machine-template.ts';
import { HCloudRemediation } from '../api/hcloud-remediation.ts';
import { HetznerBareMetalHost } from '../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../api/hetzner-bare-metal-machine.ts';
import { HetznerBareMetalMachineTemplate } from '../api/hetzner-bare-metal-machine-template.ts';
import { HetznerBareMetalRemediation } from '../api/hetzner-bare-metal-remediation.ts';
import { HetznerCluster } from '../api/hetzner-cluster.ts';
import { HetznerIPRange } from '../api/hetzner-ip-range.ts';
import { clusterNameOf } from '../domain/clusters/owners.ts';
import { conditionOf } from '../operator/conditions.ts';
import { EVERYTHING } from '../operator/indexes.ts';
import { type KubeObject, keyOf } from '../operator/objects.ts';
import { checkCertificates } from './doctor/certificates.ts';
import { checkCloud } from './doctor/cloud.ts';
import { checkCloudProvider } from './doctor/cloud-provider.ts';
import { checkDiskHealth } from './doctor/disk-health.ts';
import { Examination, type Finding } from './doctor/examination.ts';
import { checkHostStates, checkMachines } from './doctor/fleet.ts';
import { checkHardening } from './doctor/hardening.ts';
import { previewSwitch } from './doctor/hccm-switch.ts';
import { checkLeaks } from './doctor/leaks.ts';
import { checkNodes } from './doctor/nodes.ts';
import { checkRanges } from './doctor/ranges.ts';
import { checkRobot } from './doctor/robot.ts';
import { checkServices } from './doctor/services.ts';
import { checkDedicatedTemplates } from './doctor/templates.ts';
import { checkClaims, checkVolumesCondition, listVolumesToAdopt } from './doctor/volumes.ts';
import { readWorkloadCluster } from './doctor/workload.ts';
import { EXIT, outputOption, print, printable, table } from './output.ts';
import { Snapshot } from './snapshot.ts';

interface Flags {
  namespace?: string;
  kubeconfig?: string;
  output: string;
  all?: boolean;
  allNamespaces?: boolean;
}

type ClusterFinding = Finding & { cluster: string };

const KINDS = [
  Cluster,
  Machine,
  HCloudMachine,
  HCloudMachineTemplate,
  HetznerBareMetalMachine,
  HetznerBareMetalMachineTemplate,
  HCloudRemediation,
  HetznerBareMetalRemediation,
  HetznerBareMetalHost,
  HetznerIPRange,
];

const HELP = `
It changes nothing, so it cannot tell a read-only Cloud token from one that may write.
Exit status: 0 with no problem (warnings aside), 2 with a problem, 1 if it could not run the checks.`;

export function doctorCommand(): Command {
  return new Command('doctor')
    .description(
      "check a cluster's Secrets, credentials, SSH keys, vSwitch, failover address, Robot firewalls, ranges, hosts, disks, machines, templates, hardening, Nodes, Services, volumes, leaks, kubelet certificates, cloud provider and request budget",
    )
    .argument('[cluster]', "a Cluster's or HetznerCluster's name (default: the namespace's only one)")
    .option('-n, --namespace <name>', "the cluster's namespace (default: the current one)")
    .option('--all', 'every cluster of the namespace')
    .option('-A, --all-namespaces', 'every cluster of every namespace')
    .option('--kubeconfig <path>', 'the management cluster (default: KUBECONFIG)')
    .addOption(outputOption('table', 'json'))
    .addHelpText('after', HELP)
    .action(doctor);
}

async function doctor(name: string | undefined, flags: Flags): Promise<void> {
  const isOfSeveral = flags.all || flags.allNamespaces;
  if (isOfSeveral && name) throw new Error(`name the cluster ${name}, or pass --all or --all-namespaces, but not both`);
  const snapshots = flags.allNamespaces ? await Snapshot.takeAll(flags, KINDS) : [await Snapshot.take(flags, KINDS)];
  const findings: ClusterFinding[] = [];
  for (const snapshot of snapshots) {
    for (const hetznerCluster of isOfSeveral ? snapshot.list(HetznerCluster) : [snapshot.hetznerCluster(name)]) {
      const cluster = keyOf(hetznerCluster.metadata);
      findings.push(...(await check(snapshot, hetznerCluster)).map((finding) => ({ cluster, ...finding })));
    }
  }
  if (findings.length === 0) throw new Error('there is no HetznerCluster to look at');
  print(flags.output, findings, (rows) => report(rows, isOfSeveral));
  process.exitCode = findings.some(({ result }) => result === 'problem') ? EXIT.findings : EXIT.ok;
}

/** What is wrong with one cluster, as `doctor` prints it. Empty if it finds no problem. */
export async function diagnosis(name: string, flags: Pick<Flags, 'namespace' | 'kubeconfig'>): Promise<string> {
  const snapshot = await Snapshot.take(flags, KINDS);
  const problems = (await check(snapshot, snapshot.hetznerCluster(name))).filter(({ result }) => result === 'problem');
  return problems.length > 0 ? `${report(problems.map((finding) => ({ cluster: name, ...finding })))}\n` : '';
}

async function check(snapshot: Snapshot, hetznerCluster: HetznerCluster): Promise<Finding[]> {
  const exam = examine(snapshot, hetznerCluster);
  const { hetznerSecretRef } = hetznerCluster.spec;
  const credentials = await exam.attempt('Secrets', () => exam.secret(hetznerSecretRef.name, 'hetznerSecretRef.name'));
  if (credentials) await checkCloud(exam, credentials);
  if (credentials) await checkLeaks(exam, snapshot);
  await checkRobot(exam, credentials);
  checkRanges(exam);
  checkHostStates(exam);
  checkDiskHealth(exam);
  checkMachines(exam);
  checkDedicatedTemplates(exam);
  await checkHardening(exam, snapshot.client);
  const workload = await readWorkloadCluster(exam, snapshot);
  checkNodes(exam, workload);
  if (workload) {
    checkCertificates(exam, workload);
    checkServices(exam, workload);
    checkClaims(exam, workload);
    if (credentials) await previewSwitch(exam, snapshot, workload, credentials);
    if (credentials) await listVolumesToAdopt(exam, workload, credentials);
  }
  await checkCloudProvider(exam);
  checkVolumesCondition(exam);
  checkOperator(exam);
  return exam.findings;
}

function examine(snapshot: Snapshot, hetznerCluster: HetznerCluster): Examination {
  const clusterName = clusterNameOf(hetznerCluster) ?? hetznerCluster.metadata.name;
  const isMember = (object: KubeObject): boolean => clusterNameOf(object) === clusterName;
  return new Examination(snapshot.client, {
    hetznerCluster,
    cluster: snapshot.get(Cluster, clusterName),
    machines: snapshot.list(Machine, EVERYTHING, isMember),
    cloudMachines: snapshot.list(HCloudMachine, EVERYTHING, isMember),
    cloudTemplates: snapshot.list(HCloudMachineTemplate, EVERYTHING, isMember),
    dedicatedMachines: snapshot.list(HetznerBareMetalMachine, EVERYTHING, isMember),
    dedicatedTemplates: snapshot.list(HetznerBareMetalMachineTemplate, EVERYTHING, isMember),
    remediations: [
      ...snapshot.list(HCloudRemediation, EVERYTHING, isMember),
      ...snapshot.list(HetznerBareMetalRemediation, EVERYTHING, isMember),
    ],
    hosts: snapshot.list(
      HetznerBareMetalHost,
      EVERYTHING,
      (host) => isMember(host) || !(host.spec.consumerRef || host.spec.status?.heldFor),
    ),
    ranges: snapshot.list(HetznerIPRange),
  });
}

function checkOperator(exam: Examination): void {
  const { hetznerCluster } = exam.objects;
  const subject = `HetznerCluster ${hetznerCluster.metadata.name}`;
  const ready = conditionOf(hetznerCluster, 'Ready');
  // CAPH leaves a Ready condition behind, but one with no generation.
  if (ready?.observedGeneration === undefined) {
    const remedy = 'check that the operator runs, watches this namespace, and that the cluster is not paused';
    return exam.note('Operator', 'warning', `${subject} has not been looked at`, remedy);
  }
  if (ready.status === 'True') return exam.note('Operator', 'ok', `${subject} is ready`);
  exam.relayCondition('Operator', hetznerCluster, 'Ready', ready.reason?.startsWith('Waiting') ? undefined : 'problem');
}

function report(findings: ClusterFinding[], isOfSeveral = false): string {
  const [heading = '', ...rows] = table(findings, {
    ...(isOfSeveral && { cluster: (row) => row.cluster }),
    check: (row) => row.check,
    result: (row) => row.result,
    finding: (row) => row.message,
  }).split('\n');
  const indent = ' '.repeat(heading.indexOf('FINDING'));
  const withRemedy = (row: string, index: number): string[] => {
    const remedy = findings[index]?.cure;
    return remedy ? [row, `${indent}Remedy: ${printable(remedy)}`] : [row];
  };
  return [heading, ...rows.flatMap(withRemedy)].join('\n');
}
