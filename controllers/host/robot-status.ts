import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { lendsCredentials } from '../../domain/clusters/predicate.ts';
import { listedServerOf, robotStatusOf } from '../../domain/hosts/listing.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { EVERYTHING } from '../../operator/indexes.ts';
import type { HostScope } from './scope.ts';

// `status.robot`: what the account's one listing says of the server.

export const LISTED_CONDITION = 'ListedInRobot';
const RETRY_MS = 60_000;

/** `server` is undefined if the account does not have it. */
export function showListing({ scope, spec }: HostScope, server: RobotServer | undefined): void {
  if (server?.cancelled && !scope.status.robot?.cancelled) {
    const remedy = spec.consumerRef
      ? 'withdraw the cancellation, or cordon the host (spec.cordoned) and delete its Machine before its node is taken away'
      : 'machines claim it only after other hosts';
    const message = `Server ${spec.serverID} is cancelled in Robot, and paid until ${server.paid_until ?? 'an unknown day'}: ${remedy}`;
    scope.warn('ServerCancelled', message);
  }
  scope.status.robot = robotStatusOf(server);
  scope.setCondition(LISTED_CONDITION, { isTrue: server !== undefined, reason: server ? 'Ready' : 'ServerNotFound' });
}

/** A host that belongs to no cluster borrows the logins of those that could claim it. */
export function clustersWithRobot({ scope }: HostScope): HetznerCluster[] {
  const withKey = scope.list(HetznerCluster, EVERYTHING, ({ spec }) => Boolean(spec.sshKeys.robotRescueSecretRef));
  return withKey.filter((cluster) => lendsCredentials(scope, cluster));
}

/** Refreshes `status.robot` of an idle host. If Robot fails, the last reading stays and the reconcile goes on. */
export async function lookInRobot(host: HostScope): Promise<void> {
  const { scope, state } = host;
  const own = state.hetznerClusterRef ? scope.get(HetznerCluster, state.hetznerClusterRef) : undefined;
  const clusters = own ? [own] : clustersWithRobot(host);
  if (clusters.length === 0) return scope.setCondition(LISTED_CONDITION, { isTrue: false, reason: 'NoRobotLogin' });
  const failures: unknown[] = [];
  for (const cluster of clusters) {
    try {
      const server = await listedServerOf(scope, await host.robotOf(cluster), scope.object);
      if (!server) continue;
      host.listedFor = cluster;
      return showListing(host, server);
    } catch (error) {
      failures.push(error);
    }
  }
  if (failures.length === 0) return showListing(host, undefined);
  if (!scope.explain(failures[0])) scope.requeueAfter(RETRY_MS);
  scope.setCondition(LISTED_CONDITION, scope.conditionFor(failures[0]));
}
