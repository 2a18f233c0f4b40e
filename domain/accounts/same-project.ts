import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { TOKEN_DIGEST_ANNOTATION } from '../../api/names.ts';
import type { Labels } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { ActionFailed, CredentialsRejected, Refused } from '../../hetzner/errors.ts';
import { type Inventory, NO_WATCH } from '../../hetzner/inventory.ts';
import { type KubeObject, setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { claimOf, clusterTerms } from '../ownership/labels.ts';
import { isUntouched } from '../ownership/record.ts';

// In another project everything looks deleted, and Hetzner does not say which project a token is for. But a token
// never changes its project, so "not found" is true under the token that has seen the resource.

export function noteToken(draft: KubeObject, { tokenDigest }: CloudProject): void {
  setEntry(draft, 'annotations', TOKEN_DIGEST_ANNOTATION, tokenDigest);
}

export function isTokenNoted({ metadata }: KubeObject, { tokenDigest }: CloudProject): boolean {
  return metadata.annotations?.[TOKEN_DIGEST_ANNOTATION] === tokenDigest;
}

export function hasTokenChanged({ metadata }: KubeObject, { tokenDigest }: CloudProject): boolean {
  return (metadata.annotations?.[TOKEN_DIGEST_ANNOTATION] ?? tokenDigest) !== tokenDigest;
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

export async function holdsResourceOf(
  cluster: HetznerCluster,
  inventory: Pick<Inventory<{ labels: Labels }>, 'read'>,
): Promise<boolean> {
  return (await inventory.read(NO_WATCH, clusterTerms(cluster))).some((each) => claimOf(cluster, each) === 'ours');
}

/**
 * Call before building anything for a cluster. The cluster's own controller stores the digest of a new token once it
 * has verified the project.
 */
export async function assertClustersProject(
  project: CloudProject,
  cluster: HetznerCluster,
  retryMs: number,
): Promise<void> {
  if (hasTokenChanged(cluster, project) && !isUntouched(cluster)) await assertSameProject(project, cluster, retryMs);
}

/** For a new token: throws unless something of the cluster's shows that it is for the same project. */
export async function assertSameProject(
  project: CloudProject,
  cluster: HetznerCluster,
  retryMs: number,
): Promise<void> {
  const { servers, networks, loadBalancers, placementGroups, firewalls } = project;
  for (const collection of [servers, networks, loadBalancers, placementGroups, firewalls]) {
    if (await holdsResourceOf(cluster, collection)) return;
  }
  const cause = "The Cloud token has changed, and its project has none of the cluster's resources";
  const remedy = `use a token of the cluster's project or, if they are gone, remove the annotation ${TOKEN_DIGEST_ANNOTATION}`;
  throw new Stalled('WrongProject', `${cause}: ${remedy}`, retryMs);
}
