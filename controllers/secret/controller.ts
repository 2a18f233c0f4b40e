import { Cluster } from '../../api/cluster-api.ts';
import { CAPH_SECRET_LABEL, PROTECTED_UID_LABEL, SECRET_FINALIZERS } from '../../api/names.ts';
import type { Controller } from '../../operator/controller.ts';
import { type KubeObject, removeFinalizers, type Secret, setEntry } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { SecretIndex } from '../../operator/secrets.ts';
import { isNamespaceSkipped } from '../shared/gate.ts';
import { dropOurOwners, protect } from '../shared/secrets.ts';
import { clustersInMidMove, isSurelyUnused, USER_KINDS, usersOf } from './users.ts';

/** Releases Secrets after their last user, and undoes what CAPH did to those that it read. It never reads their data. */
export const secretController: Controller<Secret> = {
  name: 'secret',
  resource: SecretIndex,
  reads: [Cluster, ...USER_KINDS],
  hasStatus: false,
  finalizers: SECRET_FINALIZERS,
  // Secrets carry no watch-filter label, and one may serve the clusters of several operators.
  gate: (pass, secret) => (concernsUs(secret) && !isNamespaceSkipped(pass) ? 'open' : 'ignored'),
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

async function reconcile(pass: Pass<Secret>): Promise<void> {
  if (usersOf(pass).length > 0) return pass.update(protect);
  if (isAheadOfItsUsers(pass.object) || clustersInMidMove(pass).length > 0) return;
  if (isHeld(pass.object)) await confirmUnused(pass);
  await pass.update((draft) => {
    dropOurOwners(draft);
    removeFinalizers(draft, SECRET_FINALIZERS);
    setEntry(draft, 'labels', PROTECTED_UID_LABEL);
  });
}

/** The versions of Secrets whose blocked deletion has been reported. */
const reported = new WeakSet<Secret>();

async function finalize(pass: Pass<Secret>): Promise<void> {
  const [user] = [...usersOf(pass), ...clustersInMidMove(pass)];
  if (!user) return confirmUnused(pass);
  const message = `Its deletion waits until nothing refers to it, and ${user.kind} ${user.metadata.name} does`;
  if (!reported.has(pass.object)) pass.event('SecretInUse', message);
  reported.add(pass.object);
  throw new Waiting('SecretInUse', message);
}

async function confirmUnused(pass: Pass<Secret>): Promise<void> {
  if (!(await isSurelyUnused(pass))) throw new Waiting('SecretInUse', 'The caches are behind', 5000);
}
