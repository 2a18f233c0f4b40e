import { REASONS } from '../../api/reasons/all.ts';
import { code, page, table } from './markdown.ts';

const INTRODUCTION = `An object that needs you has \`Ready=False\`, with a reason from this page and a message that names the cause. \`kubectl get -o wide\` shows both. Look under the object's kind, and then under [Any kind](#any-kind).

A **stall** lasts until you act, and comes with a Warning Event. A **wait** ends by itself, unless its row says otherwise. Most of a machine's spec is immutable, so "roll out" means: correct a copy of its template, and point the MachineDeployment or control plane at that.`;

const SECTIONS: { kinds: string[]; note?: string }[] = [
  { kinds: [] },
  {
    kinds: ['HetznerCluster'],
    note: 'What concerns the workload cluster shows in `CloudProviderReady`, `CSRApprovalReady`, `PodRoutesReady` or `TargetClusterSecretReady`, and has no effect on `Ready`. For a certificate request that is denied or stays pending, run [`explain-csr`](../how-to/explain-a-denied-certificate.md).',
  },
  {
    kinds: ['HCloudMachine'],
    note: 'An HCloudMachineTemplate shows those about its types, image, SSH keys, locations and placement group too.',
  },
  {
    kinds: ['HetznerBareMetalHost'],
    note: 'A quarantined host has the annotation `capi.syself.com/permanent-error`. To clear the error and [bring the host back](../how-to/bring-back-a-host.md), run `kubectl annotate hetznerbaremetalhost NAME capi.syself.com/permanent-error-`.',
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

function tableOf(heading: string, reasons: typeof REASONS): string {
  return table(
    [heading, 'Cause', 'Remedy'],
    reasons.map(({ name, cause, remedy = '' }) => [code(name), cause, remedy]),
  );
}

export function reasonReference(): string {
  const sections = SECTIONS.flatMap(({ kinds, note }) => {
    const reasons = REASONS.filter((reason) =>
      kinds.length > 0 ? reason.kinds.some((kind) => kinds.includes(kind)) : reason.kinds.length === 0,
    ).toSorted((a, b) => a.name.localeCompare(b.name, 'en'));
    const having = (...effects: string[]): typeof REASONS => reasons.filter(({ effect }) => effects.includes(effect));
    const tables = { Stall: having('stalls', 'waitsThenStalls'), Warning: having('reports'), Wait: having('waits') };
    return [
      `## ${kinds.join(' and ') || 'Any kind'}`,
      ...(note ? [note] : []),
      ...Object.entries(tables).flatMap(([heading, rows]) => (rows.length > 0 ? tableOf(heading, rows) : [])),
    ];
  });
  return page('api/reasons/', 'Reasons', [INTRODUCTION, ...sections]);
}
