import { once } from 'node:events';
import type { AnyController } from './controller.ts';
import type { Resource } from './objects.ts';
import { type Peers, Runner } from './runner.ts';
import type { Runtime } from './scope.ts';
import { SecretIndex } from './secrets.ts';

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}

/** Resolves when everything that the controllers and the predicate read has been listed once. */
export async function fillCaches(
  { store }: Runtime,
  controllers: AnyController[],
  predicateReads: Resource[],
): Promise<void> {
  const resources = controllers.flatMap(({ resource, reads = [] }) => [resource, ...reads]);
  await Promise.all([SecretIndex, ...predicateReads, ...resources].map((resource) => store.cache(resource).synced));
}

/** Runs the controllers until the runtime's signal aborts, then lets their reconciles finish. */
export async function runControllers(runtime: Runtime, controllers: AnyController[]): Promise<void> {
  const runners = [...new Set(controllers.map(({ resource }) => resource))].flatMap((kind) => {
    const ofKind = controllers.filter(({ resource }) => resource === kind);
    const types = ofKind.flatMap(({ summary = 'Ready', conditions = [] }) => [summary, ...conditions]);
    const peers: Peers = { conditionTypes: new Set(['Paused', 'Reconciling', 'Stalled', ...types]), scopes: new Set() };
    return ofKind.map((controller) => new Runner(runtime, controller, peers));
  });
  await aborted(runtime.signal);
  await Promise.all(runners.map((runner) => runner.stop()));
  await runtime.events.flush();
}
