import { code, page, table } from './markdown.ts';
import { assertInStep, namesInSource } from './source.ts';

const FILE = 'tools/reference/annotations.ts';
const PREFIX = 'capi.syself.com/';

type Row = [name: string, on: string, effect: string];

const REQUESTS: Row[] = [
  ['reboot', 'A provisioned host', 'Reboots the server'],
  [
    'reinspect',
    'A host',
    'Boots a free host into rescue, and reads its hardware. On a claimed host it waits for the release. It uses the credentials of a cluster whose login lists the server, or of the HetznerCluster that the value names',
  ],
  ['wipe-disk', 'A host', '[Wipes](disks.md#wiping) the disks that it names, or `all`, before the next install'],
  ['erase', 'A free host', '[Erases](disks.md#erasing) the disks that it names, or `all`, at once'],
  [
    'hand-over-to',
    'A host',
    "Lets the Cluster of this name claim the host [with another cluster's data](disks.md#a-change-of-cluster) on it",
  ],
  [
    'release',
    'A host',
    'Cleans up and frees a host whose machine no longer exists, or ends [a hold](hosts.md#holds). Any other host ignores it, with a Warning',
  ],
  [
    'keep-node',
    'A host',
    '[Accepts its running node as provisioned](../how-to/back-up-and-restore.md#keep-a-node-that-the-backup-does-not-know), when its host state is lost or out of date',
  ],
];

const SETTINGS: Row[] = [
  [
    'monthly-price',
    'A host',
    'What its server costs, such as `49.00` or `55 USD`, for [the inventory](../how-to/find-costs-and-leaks.md#price-dedicated-servers)',
  ],
  [
    'abandon',
    'A HetznerCluster, machine, host, range or address object',
    '[Skips its clean-up](../how-to/delete-a-cluster.md#abandon-an-object). Any value but `false` counts. A host loses it on release',
  ],
  [
    'accept-rescue-host-key',
    'A host',
    'A SHA-256 fingerprint, alone or in a line from `ssh` or `ssh-keygen`, [trusts that key](../how-to/add-servers.md#accept-a-rescue-host-key) whatever Robot reports. One that is cut short, or `false`, trusts nothing. Any other value trusts the first key that answers, at every boot, while Robot reports none',
  ],
  [
    'accept-server-name',
    'A host',
    "Accepts this one name in Robot, though it starts with `bm-` [like another cluster's node](../explanation/data-safety.md#another-clusters-server). It does not accept a constant host name, which every later node would have too: rename that server in Robot",
  ],
  [
    'air-gapped',
    'A HetznerCluster',
    '`true` lets machines with no public address be created in a network that has [no way out](nat-gateway.md#machines)',
  ],
  [
    'constant-bare-metal-hostname',
    'A Cluster or dedicated machine',
    '`true` [names the node](hosts.md#node-names) after its server',
  ],
  [
    'http-health-check-for-controlplane-loadbalancer',
    'A control plane machine',
    "`true` says that it passes [the load balancer's HTTP check](network.md#changes-to-a-running-load-balancer)",
  ],
  ['ignore-check-disk', 'A host', 'Makes a SMART failure a Warning. Any value but `false` counts'],
  [
    'permanent-error',
    'A host',
    'The operator writes it when it quarantines the host. Remove it to clear the error and [bring the host back](../how-to/bring-back-a-host.md)',
  ],
  [
    'proxy-protocol-for-controlplane-loadbalancer',
    'A control plane machine',
    '`true` says that it expects [the proxy protocol](network.md#changes-to-a-running-load-balancer)',
  ],
  [
    'removed-disks',
    'A host',
    'Serial numbers or WWNs of disks that are [no longer expected](disk-health.md#a-missing-disk)',
  ],
  ['skip-namespace', 'A Namespace', '`true` stops all work in it'],
  [
    'take-failover-ip-from',
    'A HetznerCluster',
    '[Takes the failover address](../how-to/use-a-failover-address.md#take-the-address-from-another-server) from the server with this main address, once',
  ],
  [
    'use-hrobot-provider-id-for-baremetal',
    'A HetznerCluster',
    '`true` gives new dedicated nodes [a provider ID](hosts.md#node-names) that starts with `hrobot://`',
  ],
  [
    'workload-filters-clients',
    "A workload cluster's Service",
    '`true` says that the workload enforces [its source ranges](cloud-provider.md#source-ranges), so it may have public listeners',
  ],
];

const RECORDS: Row[] = [
  [
    'cloud-record',
    'A HetznerCluster',
    'The resource ledger: the IDs of its Cloud resources, and the parts that it owns',
  ],
  ['create-action', 'An HCloudMachine', "Hetzner's action that creates its server"],
  ['created-vswitch', 'A HetznerCluster', 'When the operator asked for a vSwitch, and then its ID'],
  ['failover-record', 'A HetznerCluster', "The failover state: the address's holder, and the calls to Robot"],
  ['image-install', 'An HCloudMachine', 'How far an install from rescue has come'],
  ['last-remediated-at', 'A machine', 'When it last recovered after a reboot'],
  [
    'load-balancer-applied',
    "A workload cluster's Service",
    'Its load balancer, and which of its settings came from annotations',
  ],
  ['remediation-progress', 'A remediation', 'The count of its reboots'],
  ['rescue-host-key', 'An HCloudMachine', "The host key of its server's rescue system"],
  ['robot-login-digest', 'A HetznerCluster', 'Which Robot login last saw its vSwitch'],
  ['seen-bound', 'A PersistentVolume', 'Its own UID, once it has been [seen with its claim](volumes.md#deletion)'],
  ['server-labels', 'An HCloudMachine', 'The keys of `spec.labels` that its server has been given'],
  ['shut-down-at', 'An HCloudMachine', 'When its server was asked to shut down'],
  ['token-digest', 'A HetznerCluster or HCloudMachine', 'Which Cloud token last saw its resources'],
];

function tableOf(title: string, rows: Row[]): string {
  return table(
    ['Annotation', 'On', title],
    rows.map(([name, ...cells]) => [code(name), ...cells]),
  );
}

export function annotationReference(): string {
  const declared = [...REQUESTS, ...SETTINGS, ...RECORDS].map(([name]) => name);
  assertInStep(FILE, declared, namesInSource(/_ANNOTATION =\s+'capi\.syself\.com\/([\w-]+)'/g));
  return page(FILE, 'Annotations', [
    `Each name here starts with ${code(PREFIX)}. Other pages have [a Service's annotations](cloud-provider.md#annotations), and those of Cluster API that [pause an object](operator.md#pausing) or [steer a remediation](remediation.md#pausing-and-moving).`,
    '## One-time actions',
    'Any value but `false` asks for the action. The operator removes the annotation when it has acted, unless it [comes from an applied manifest](../how-to/run-from-git.md#ask-for-a-one-time-action).',
    tableOf('Effect', REQUESTS),
    '## Settings',
    tableOf('Effect', SETTINGS),
    "## The operator's state",
    "These hold state that must outlast a move. Do not copy them to another object, and change one only where [a reason's remedy](reasons.md) says so.",
    tableOf('Holds', RECORDS),
  ]);
}
