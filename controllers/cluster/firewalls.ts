import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { converge, perform } from '../../domain/ownership/converge.ts';
import { claimOf, clusterLabels } from '../../domain/ownership/labels.ts';
import { cloudRecordOf, recording } from '../../domain/ownership/record.ts';
import type { Firewall } from '../../hetzner/cloud/firewalls.ts';
import type { Context } from './context.ts';
import {
  checkFirewallCount,
  firewallChanges,
  isOurSubject,
  rulesOf,
  subjectFor,
  subjectRemovals,
} from './firewall-plan.ts';
import {
  createOwned,
  deleting,
  entryLabels,
  findOwned,
  labelling,
  namesFor,
  type ResourceKind,
  searchOwned,
  soleOf,
  standsFor,
  unlabelling,
} from './owned-resources.ts';
import { assertNoUnknownServers } from './unknown-servers.ts';

const FIREWALL: ResourceKind<Firewall> = {
  noun: 'firewall',
  title: 'Firewall',
  topic: 'firewalls',
  collection: ({ firewalls }) => firewalls,
  reportedIDs: () => [],
  isKnown: (cluster, firewall) =>
    firewall.applied_to.some((subject) => isOurSubject(cluster, subject)) &&
    Boolean(cluster.spec.hcloudFirewalls?.some(({ name }) => standsFor(cluster, name, firewall))),
  namesOf: (cluster) => cluster.spec.hcloudFirewalls?.flatMap(({ name }) => namesFor(cluster, `-${name}`)) ?? [],
  isTied: () => false,
};

/** Also true while a firewall that has left the spec may still be there. */
export function hasFirewalls(cluster: HetznerCluster): boolean {
  return Boolean(cluster.spec.hcloudFirewalls?.length) || cloudRecordOf(cluster).has(FIREWALL.topic);
}

/** CAPH makes no firewalls, so one with its label alone is a user's. */
function madeByUs(cluster: HetznerCluster, firewalls: Firewall[]): Firewall[] {
  return firewalls.filter((firewall) => claimOf(cluster, firewall) !== 'unproven');
}

export async function reconcileFirewalls(context: Context): Promise<void> {
  const { scope, project } = context;
  const cluster = scope.object;
  const specs = cluster.spec.hcloudFirewalls ?? [];
  checkFirewallCount(specs);
  const ours = madeByUs(cluster, (await findOwned(context, FIREWALL)).ours);

  for (const spec of specs) {
    const candidates = ours.filter((firewall) => standsFor(cluster, spec.name, firewall));
    const listed =
      soleOf(cluster, FIREWALL, { ours: candidates, doubtful: [] }) ??
      (await createOwned(context, FIREWALL, {
        names: namesFor(cluster, `-${spec.name}`),
        labels: entryLabels(spec.name),
        reason: 'FirewallCreated',
        create: ({ firewalls }, identity) =>
          firewalls.create({ ...identity, rules: rulesOf(spec), apply_to: [subjectFor(cluster, spec.appliesTo)] }),
      }));
    const labels = { ...clusterLabels(cluster), ...entryLabels(spec.name) };
    await converge(context, project.firewalls, listed, (firewall) => ({
      changes: [...labelling(FIREWALL, firewall, labels), ...firewallChanges(cluster, spec, firewall)],
    }));
  }
  // Last, so that a renamed firewall leaves no server open.
  const unwanted = ours.filter((firewall) => !specs.some(({ name }) => standsFor(cluster, name, firewall)));
  if (unwanted.length > 0) await assertNoUnknownServers(context);
  for (const { id } of unwanted) {
    const firewall = await project.firewalls.reread(id);
    if (firewall) await remove(context, firewall);
  }
  if (specs.length + ours.length === 0) await scope.update(recording([], [FIREWALL.topic]));
}

/** A firewall that also guards someone else's servers stays, and becomes theirs. */
async function remove(context: Context, firewall: Firewall): Promise<void> {
  const { scope, project } = context;
  const cluster = scope.object;
  await converge(context, project.firewalls, firewall, (current) => ({ changes: subjectRemovals(cluster, current) }));
  const isShared = firewall.applied_to.some((subject) => !isOurSubject(cluster, subject));
  if (isShared) await perform(context, unlabelling(FIREWALL, cluster, firewall));
  else await perform(context, deleting(FIREWALL, firewall, 'FirewallDeleted'));
}

export async function deleteFirewalls(context: Context): Promise<void> {
  for (const firewall of madeByUs(context.scope.object, await searchOwned(context, FIREWALL))) {
    await remove(context, firewall);
  }
}
