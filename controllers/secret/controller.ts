import { Cluster } from '../../api/cluster-api.ts';
import { CAPH_SECRET_LABEL, PROTECTED_UID_LABEL, SECRET_FINALIZERS } from '../../api/names.ts';
import { dropOurOwners, protect } from '../../domain/accounts/secrets.ts';
import { isNamespaceSkipped } from '../../domain/clusters/predicate.ts';
import type { Controller } from '../../operator/controller.ts';
import { type KubeObject, removeFinalizers, type Secret, setEntry } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { SecretIndex } from '../../operator/secrets.ts';
import { clustersInMidMove, isSurelyUnused, USER_KINDS, usersOf } from './users.ts';

/** Releases Secrets after their last user, and undoes what CAPH did to those that it read. It never reads their data. */
export const secretController: Controller<Secret> = {
  name: 'secret',
  resource: SecretIndex,
  reads: [Cluster, ...USER_KINDS],
  hasStatus: false,
  finalizers: SECRET_FINALIZERS,
  // Secrets carry no watch-filter label, and one may serve the clusters of several operators.
  predicate: (scope, secret) => (concernsUs(secret) && !isNamespaceSkipped(scope) ? 'active' : 'ignored'),
  reconcile,
  finalize,
};

function isHeld({ metadata }: KubeObject): boolean {
  return SECRET_FINALIZERS.some((name) => metadata.finalizers?.includes(name));
}

function concernsUs(secret: KubeObject): boolean {
  return isHeld(secret) || secret.metadata.labels?.[CAPH_SECRET_LABEL] === 'owned';
}

/** A move copies a Secret, finalizer and all, before the objects that refer to it. */
function isAheadOfItsUsers({ metadata: { labels, uid } }: Secret): boolean {
  return (labels?.[PROTECTED_UID_LABEL] ?? uid) !== uid;
}

async function reconcile(scope: Scope<Secret>): Promise<void> {
  if (usersOf(scope).length > 0) return scope.update(protect);
  if (isAheadOfItsUsers(scope.object) || clustersInMidMove(scope).length > 0) return;
  if (isHeld(scope.object)) await confirmUnused(scope);
  await scope.update((draft) => {
    dropOurOwners(draft);
    removeFinalizers(draft, SECRET_FINALIZERS);
    setEntry(draft, 'labels', PROTECTED_UID_LABEL);
  });
}

/** The versions of Secrets whose blocked deletion has been reported. */
const reported = new WeakSet<Secret>();

async function finalize(scope: Scope<Secret>): Promise<void> {
  const [user] = [...usersOf(scope), ...clustersInMidMove(scope)];
  if (!user) return confirmUnused(scope);
  const message = `Its deletion waits until nothing refers to it, and ${user.kind} ${user.metadata.name} does`;
  if (!reported.has(scope.object)) scope.event('SecretInUse', message);
  reported.add(scope.object);
  throw new Waiting('SecretInUse', message);
}

async function confirmUnused(scope: Scope<Secret>): Promise<void> {
  if (!(await isSurelyUnused(scope))) throw new Waiting('SecretInUse', 'The caches are behind', 5000);
}
