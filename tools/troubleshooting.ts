import { REASONS } from '../api/reasons/all.ts';

const INTRODUCTION = `<!-- Generated from api/reasons/ by \`make generate\`. -->

# Troubleshooting

An object that needs you has \`Ready=False\`, with a reason from this page and a message that names the cause. \`kubectl get -o wide\` shows both. Look under the object's kind, and then under [Any kind](#any-kind).

A **stall** lasts until you act, and comes with a Warning Event. A **wait** ends by itself, unless its row says otherwise. Most of a machine's spec is immutable, so "roll out" means: correct a copy of its template, and point the MachineDeployment or control plane at that.`;

const SECTIONS: { kinds: string[]; note?: string }[] = [
  { kinds: [] },
  {
    kinds: ['HetznerCluster'],
    note: 'See also [Networking](networking.md) and [the vSwitch](vswitch.md). What concerns the workload cluster shows in `CloudProviderReady`, `CSRApprovalReady`, `PodRoutesReady` or `TargetClusterSecretReady`, and has no effect on `Ready`. For a certificate request that is denied or stays pending, run [`explain-csr`](trust.md#explain-a-request).',
  },
  { kinds: ['HCloudMachine'], note: 'An HCloudMachineTemplate shows those about its server type too.' },
  {
    kinds: ['HetznerBareMetalHost'],
    note: '"Lift it" means: remove the annotation `capi.syself.com/permanent-error` from the host. [Dedicated servers](dedicated-servers.md#errors) explains the kinds of error.',
  },
  { kinds: ['HetznerBareMetalMachine'], note: "A machine also repeats its host's reason, from the tables above." },
  { kinds: ['HetznerBareMetalMachineTemplate'], note: 'It shows `HostSelectorInvalid` too.' },
  {
    kinds: ['Service'],
    note: 'With the [built-in cloud provider](cloud-provider.md), these show in the workload cluster: as Events of the Service, and in its condition `LoadBalancerReady`.',
  },
  { kinds: ['HetznerIPRange', 'HetznerIPAddress'] },
  { kinds: ['HCloudRemediation', 'HetznerBareMetalRemediation'] },
];

const BLOCKED_DELETIONS = `## Blocked deletions

The \`Ready\` condition says what an object waits for. Start with the machines, since all else waits for them.

\`\`\`sh
kubectl get hcloudmachines,hetznerbaremetalmachines,hetznerbaremetalhosts,hetznerclusters -o wide
\`\`\`

Nothing is cleaned up during a pause. To correct a Secret in a terminating namespace, use \`kubectl edit\` or \`patch\`. If the cause cannot be mended, [abandon](deletion.md#abandoning) the object.`;

function table(heading: string, reasons: typeof REASONS): string {
  const rows = reasons.map(({ name, cause, remedy = '' }) => `| \`${name}\` | ${cause} | ${remedy} |`);
  return [`| ${heading} | Cause | Cure |`, '| --- | --- | --- |', ...rows].join('\n');
}

export function troubleshooting(): string {
  const sections = SECTIONS.flatMap(({ kinds, note }) => {
    const reasons = REASONS.filter((reason) =>
      kinds.length > 0 ? reason.kinds.some((kind) => kinds.includes(kind)) : reason.kinds.length === 0,
    ).toSorted((a, b) => a.name.localeCompare(b.name, 'en'));
    const having = (...effects: string[]): typeof REASONS => reasons.filter(({ effect }) => effects.includes(effect));
    const tables = { Stall: having('stalls', 'waitsThenStalls'), Warning: having('reports'), Wait: having('waits') };
    return [
      `## ${kinds.join(' and ') || 'Any kind'}`,
      ...(note ? [note] : []),
      ...Object.entries(tables).flatMap(([heading, rows]) => (rows.length > 0 ? table(heading, rows) : [])),
    ];
  });
  return `${[INTRODUCTION, ...sections, BLOCKED_DELETIONS].join('\n\n')}\n`;
}
