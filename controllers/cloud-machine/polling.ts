import type { Server } from '../../hetzner/cloud/servers.ts';
import type { Context } from './context.ts';

const SHORTEST_POLL_MS = 1000;

/** The poll interval grows with the wait: the longer it has lasted, the less a quick answer matters. */
export function pollMsAfter(waitedMs: number): number {
  return Math.max(waitedMs / 4, SHORTEST_POLL_MS);
}

/** Has the project's servers listed often, while this one is in the middle of something that began at `since`. */
export async function watchClosely({ scope, project }: Context, server: Server, since = server.created): Promise<void> {
  const pollMs = pollMsAfter(scope.clock.since(since));
  await project.servers.get(scope, server.id, { pollMs });
  // The next reconcile slows the polls down. In a large project the budget has done so already.
  scope.requeueAfter(4 * Math.max(pollMs, project.servers.paceMs));
}
