import type { Firewall } from '../../hetzner/cloud/firewalls.ts';
import { hasNetwork } from '../nat/spec.ts';
import { converge } from '../ownership/converge.ts';
import { claimOf } from '../ownership/labels.ts';
import { isInLedger } from '../ownership/ledger.ts';
import { type Removal, remove } from '../ownership/lifecycle.ts';
import { type ClusterKind, namesFor, reconcileEntries, removeOwned, standsFor } from './cluster-owner.ts';
import {
  checkFirewallCount,
  firewallChanges,
  firewallSpecsOf,
  isOurSubject,
  rulesOf,
  subjectFor,
  subjectRemovals,
} from './firewall-plan.ts';
import type { ClusterOwner } from './kind.ts';
import { assertNoUnknownServers } from './unknown-servers.ts';

export const FIREWALL: ClusterKind<Firewall> = {
  noun: 'firewall',
  collection: ({ firewalls }) => firewalls,
  topic: 'firewalls',
  events: {
    created: 'FirewallCreated',
    adopted: 'FirewallLabelled',
    released: 'FirewallOwnedLabelRemoved',
    deleted: 'FirewallDeleted',
  },
  // CAPH makes no firewalls, so one with its label alone is a user's.
  excludes: (firewall, cluster) => claimOf(cluster, firewall) === 'unproven',
  unlabelled: {
    names: (cluster) => firewallSpecsOf(cluster).flatMap(({ name }) => namesFor(cluster, `-${name}`)),
    isOurs: (cluster, firewall) =>
      firewall.applied_to.some((subject) => isOurSubject(cluster, subject)) &&
      firewallSpecsOf(cluster).some(({ name }) => standsFor(cluster, name, firewall)),
  },
  isUsedBy: (cluster) => firewallSpecsOf(cluster).length > 0 || isInLedger(cluster, FIREWALL.topic),
  mayBeLeftBy: hasNetwork,
  step: { condition: 'FirewallsSynced', isPrerequisite: true, reconcile },
  onClusterDeletion: (owner) => removeOwned(owner, FIREWALL, (firewall) => removalOf(owner, firewall)),
};

async function reconcile(owner: ClusterOwner): Promise<void> {
  const { firewalls } = owner.project;
  const cluster = owner.scope.object;
  const specs = firewallSpecsOf(cluster);
  checkFirewallCount(specs);
  const { unwanted } = await reconcileEntries(
    owner,
    FIREWALL,
    specs.map((spec) => ({
      name: spec.name,
      send: (identity) =>
        firewalls.create({ ...identity, rules: rulesOf(spec), apply_to: [subjectFor(cluster, spec.appliesTo)] }),
      changes: (firewall) => firewallChanges(cluster, spec, firewall),
    })),
  );
  // Removals come last, so that a renamed firewall leaves no server open.
  if (unwanted.length > 0) await assertNoUnknownServers(owner);
  for (const { id } of unwanted) {
    const firewall = await firewalls.reread(id);
    if (firewall) await remove(owner, FIREWALL, firewall, removalOf(owner, firewall));
  }
}

/** A firewall that also guards someone else's servers stays, and becomes theirs. */
function removalOf(owner: ClusterOwner, firewall: Firewall): Removal {
  const cluster = owner.scope.object;
  const unapply = (): Promise<void> =>
    converge(owner, owner.project.firewalls, firewall, (current) => ({ changes: subjectRemovals(cluster, current) }));
  const mustStay = firewall.applied_to.some((subject) => !isOurSubject(cluster, subject));
  return { mustStay, beforeRelease: unapply, beforeDelete: unapply };
}
