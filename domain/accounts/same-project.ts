import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { TOKEN_DIGEST_ANNOTATION } from '../../api/names.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { ActionFailed, CredentialsRejected, Refused } from '../../hetzner/errors.ts';
import { NO_WATCH, type Watcher } from '../../hetzner/inventory.ts';
import { type KubeObject, setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { claimOf, clusterTerms, RETAINED_ROLE, ROLE_LABEL } from '../ownership/labels.ts';
import { isUntouched } from '../ownership/ledger.ts';
import type { CloudResource, ResourceKind } from '../ownership/lifecycle.ts';

// In another project everything looks deleted, and Hetzner does not say which project a token is for. But a token
// never changes its project, so "not found" is true under the token that has seen the resource.

export function noteToken(draft: KubeObject, { tokenDigest }: CloudProject): void {
  setEntry(draft, 'annotations', TOKEN_DIGEST_ANNOTATION, tokenDigest);
}

function isTokenNoted({ metadata }: KubeObject, { tokenDigest }: CloudProject): boolean {
  return metadata.annotations?.[TOKEN_DIGEST_ANNOTATION] === tokenDigest;
}

export function hasTokenChanged({ metadata }: KubeObject, { tokenDigest }: CloudProject): boolean {
  return (metadata.annotations?.[TOKEN_DIGEST_ANNOTATION] ?? tokenDigest) !== tokenDigest;
}

/** Whether `assertSameProject` must pass before anything is built. The cluster's controller then stores the new digest. */
export function needsProof(cluster: HetznerCluster, project: CloudProject): boolean {
  return hasTokenChanged(cluster, project) && !isUntouched(cluster);
}

/**
 * Stores the token's digest on the cluster and then runs `create`, so that a later token for another project cannot
 * create a duplicate there. If Hetzner refuses the request, nothing was created, so the earlier digest is put back.
 */
export async function bindingToProject<T>(
  scope: Scope<HetznerCluster>,
  project: CloudProject,
  create: () => Promise<T>,
): Promise<T> {
  const earlier = scope.object.metadata.annotations?.[TOKEN_DIGEST_ANNOTATION];
  await scope.update((draft) => noteToken(draft, project));
  try {
    return await create();
  } catch (error) {
    const isRefused =
      error instanceof CredentialsRejected || (error instanceof Refused && !(error instanceof ActionFailed));
    if (isRefused) await scope.update((draft) => setEntry(draft, 'annotations', TOKEN_DIGEST_ANNOTATION, earlier));
    throw error;
  }
}

type Kinds = Pick<ResourceKind<CloudResource>, 'collection'>[];

/** The proof that a token is for the cluster's project: it sees a resource with the cluster's labels. */
async function seesResourceOf(project: CloudProject, cluster: HetznerCluster, kinds: Kinds): Promise<boolean> {
  for (const kind of kinds) {
    const labelled = await kind.collection(project).read(NO_WATCH, clusterTerms(cluster));
    if (labelled.some((each) => claimOf(cluster, each) === 'ours' && each.labels[ROLE_LABEL] !== RETAINED_ROLE))
      return true;
  }
  return false;
}

/** For a new token: throws unless it sees one of the cluster's resources. Pass `CLOUD_KINDS`. */
export async function assertSameProject(
  { project, syncPeriodMs }: { project: CloudProject; syncPeriodMs: number },
  cluster: HetznerCluster,
  kinds: Kinds,
): Promise<void> {
  if (await seesResourceOf(project, cluster, kinds)) return;
  const cause = "The Cloud token has changed, and its project has none of the cluster's resources";
  const remedy = `use a token of the cluster's project or, if they are gone, remove the annotation ${TOKEN_DIGEST_ANNOTATION}`;
  throw new Stalled('WrongProject', `${cause}: ${remedy}`, syncPeriodMs);
}

/** Call it before believing that a machine's server is gone. That replaces the machine, so only servers are proof. */
export async function isProjectOf(
  project: CloudProject,
  cluster: HetznerCluster,
  machine: KubeObject,
): Promise<boolean> {
  return isTokenNoted(machine, project) || seesServerOf(project, cluster);
}

export function seesServerOf(project: CloudProject, cluster: HetznerCluster): Promise<boolean> {
  return seesResourceOf(project, cluster, [{ collection: ({ servers }) => servers }]);
}

/**
 * Call it before creating a cluster's resource, with the IDs of its machines' servers. It covers a cluster that has no
 * token digest, as after a restore from Git, and would be built a second time in another project.
 */
export async function assertHasServers(watcher: Watcher, project: CloudProject, ids: number[]): Promise<void> {
  if (ids.length === 0 || (await project.servers.readConfirmed(watcher, ids)).length > 0) return;
  const remedy = "check that the token is for the cluster's project, or delete the Machines whose servers are gone";
  throw new Stalled('WrongProject', `The project has none of the cluster's servers, so nothing is created: ${remedy}`);
}
