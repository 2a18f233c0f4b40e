import { isDeepStrictEqual } from 'node:util';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { NAT_GATEWAY_FIREWALL } from '../../api/nat-gateway.ts';
import type { Firewall, FirewallRule, FirewallSubject } from '../../hetzner/cloud/firewalls.ts';
import { PROBE_PORTS } from '../../hetzner/nat-gateway.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { canonical } from '../addresses/ip.ts';
import { GATEWAY_LABELS, usesGateways } from '../nat/spec.ts';
import {
  BLANK_LABEL,
  CAPH_CLUSTER_PREFIX,
  clusterLabels,
  MACHINE_TYPE_LABEL,
  selectorOf,
} from '../ownership/labels.ts';
import type { Change } from '../ownership/plan.ts';

// Decisions about firewalls.

type UsersSpec = NonNullable<HetznerCluster['spec']['hcloudFirewalls']>[number];
type Role = UsersSpec['appliesTo'] | 'NATGateways';
type FirewallSpec = Omit<UsersSpec, 'appliesTo'> & { appliesTo: Role };

const MAX_PER_SERVER = 5;
const ROLE_LABELS: Record<Role, Record<string, string>> = {
  All: {},
  ControlPlane: { [MACHINE_TYPE_LABEL]: 'control_plane' },
  Workers: { [MACHINE_TYPE_LABEL]: 'worker' },
  Rescue: { [BLANK_LABEL]: 'true' },
  NATGateways: GATEWAY_LABELS,
};

const GATEWAY_FIREWALL: FirewallSpec = {
  name: NAT_GATEWAY_FIREWALL,
  appliesTo: 'NATGateways',
  rules: [
    {
      direction: 'in',
      protocol: 'tcp',
      port: `${PROBE_PORTS.outside}-${PROBE_PORTS.inside}`,
      sourceIPs: ['0.0.0.0/0'],
      description: 'Health probes. The gateway accepts no connection.',
    },
  ],
};

/** The spec's firewalls, and the NAT gateways' own. */
export function firewallSpecsOf(cluster: HetznerCluster): FirewallSpec[] {
  return [...(usesGateways(cluster) ? [GATEWAY_FIREWALL] : []), ...(cluster.spec.hcloudFirewalls ?? [])];
}

export function appliesToGateways(cluster: HetznerCluster, { applied_to }: Firewall): boolean {
  return applied_to.some((subject) => isSame(subject, subjectFor(cluster, 'NATGateways')));
}

/** Hetzner follows the selector by itself, so a new server is covered from its first boot and costs no request. */
export function subjectFor(cluster: HetznerCluster, role: Role): FirewallSubject {
  const ours = Object.entries(clusterLabels(cluster)).filter(([key]) => !key.startsWith(CAPH_CLUSTER_PREFIX));
  const selector = selectorOf({ ...Object.fromEntries(ours), ...ROLE_LABELS[role] });
  return { type: 'label_selector', label_selector: { selector } };
}

function isSame(one: FirewallSubject, other: FirewallSubject): boolean {
  return one.label_selector?.selector === other.label_selector?.selector;
}

export function isOurSubject(cluster: HetznerCluster, subject: FirewallSubject): boolean {
  return (Object.keys(ROLE_LABELS) as Role[]).some((role) => isSame(subject, subjectFor(cluster, role)));
}

function canonicalRanges(ranges: string[] = []): string[] {
  return [...new Set(ranges.map((range) => range.replace(/^[^/]+/, canonical)))].sort();
}

/** Hetzner refuses a rule for no source, which lets nothing in anyway. */
export function rulesOf({ rules = [] }: FirewallSpec): FirewallRule[] {
  const effective = rules.filter(({ sourceIPs }) => sourceIPs?.length !== 0);
  return effective.map(({ sourceIPs, destinationIPs, ...rule }) => ({
    ...rule,
    source_ips: canonicalRanges(sourceIPs),
    destination_ips: canonicalRanges(destinationIPs),
  }));
}

/** Neither order nor spelling matters to Hetzner. */
function comparable(rules: FirewallRule[]): string[] {
  return rules
    .map(({ direction, protocol, port, description, source_ips, destination_ips }) => {
      const ranges = [source_ips, destination_ips].map((each) => canonicalRanges(each));
      return JSON.stringify([direction, protocol, port || '', description || '', ranges]);
    })
    .sort();
}

export function checkFirewallCount(specs: FirewallSpec[]): void {
  const applying = { ControlPlane: ['All', 'Rescue'], Workers: ['All', 'Rescue'], NATGateways: ['All'] };
  for (const [role, others] of Object.entries(applying)) {
    const { length } = specs.filter(({ appliesTo }) => [role, ...others].includes(appliesTo));
    if (length <= MAX_PER_SERVER) continue;
    const cause = `spec.hcloudFirewalls has ${length} for ${role}, and a server takes ${MAX_PER_SERVER}`;
    throw new Stalled('TooManyFirewalls', `${cause}: merge some`);
  }
}

/** Takes the firewall off the cluster's servers, but for `kept`. Whatever else it is applied to stays. */
export function subjectRemovals(
  cluster: HetznerCluster,
  firewall: Firewall,
  kept?: FirewallSubject,
): Change<Firewall>[] {
  return firewall.applied_to
    .filter((subject) => isOurSubject(cluster, subject) && !(kept && isSame(subject, kept)))
    .map((subject) => ({
      reason: 'FirewallRemoved',
      effect: 'removes',
      what: `remove firewall ${firewall.id} from the servers with ${subject.label_selector?.selector}`,
      apply: ({ firewalls }) => firewalls.removeFrom(firewall.id, [subject]),
    }));
}

/** The rules are the spec's alone: a rule that someone has widened cannot be told from one that they added. */
export function firewallChanges(cluster: HetznerCluster, spec: FirewallSpec, firewall: Firewall): Change<Firewall>[] {
  const { id } = firewall;
  const [rules, subject] = [rulesOf(spec), subjectFor(cluster, spec.appliesTo)];
  const changes: Change<Firewall>[] = [];
  if (!isDeepStrictEqual(comparable(rules), comparable(firewall.rules))) {
    changes.push({
      reason: 'FirewallRulesSet',
      what: `set the rules of firewall ${id}`,
      apply: ({ firewalls }) => firewalls.setRules(id, rules),
    });
  }
  if (firewall.applied_to.some((other) => isSame(other, subject))) {
    return [...changes, ...subjectRemovals(cluster, firewall, subject)];
  }
  const what = `apply firewall ${id} to the servers with ${subject.label_selector?.selector}`;
  return [...changes, { reason: 'FirewallApplied', what, apply: ({ firewalls }) => firewalls.applyTo(id, [subject]) }];
}
