import { once } from 'node:events';
import type { Registry } from 'prom-client';
import type { AnyController } from './controller.ts';
import { RuntimeMetrics } from './metrics.ts';
import type { Resource } from './objects.ts';
import type { Runtime } from './pass.ts';
import { Runner } from './runner.ts';
import { SecretIndex } from './secrets.ts';

export async function aborted(signal: AbortSignal): Promise<void> {
  if (!signal.aborted) await once(signal, 'abort');
}

/** Resolves when everything that the controllers and the gate read has been listed once. */
export async function fillCaches(
  { store }: Runtime,
  controllers: AnyController[],
  gateReads: Resource[],
): Promise<void> {
  const resources = controllers.flatMap(({ resource, reads = [] }) => [resource, ...reads]);
  await Promise.all([SecretIndex, ...gateReads, ...resources].map((resource) => store.cache(resource).synced));
}

/** Runs the controllers until the runtime's signal aborts, then lets their passes finish. */
export async function runControllers(
  runtime: Runtime,
  controllers: AnyController[],
  registry: Registry,
): Promise<void> {
  const metrics = new RuntimeMetrics(registry);
  const runners = controllers.map((controller) => {
    const types = controllers
      .filter(({ resource }) => resource === controller.resource)
      .flatMap(({ summary = 'Ready', conditions = [] }) => [summary, ...conditions]);
    return new Runner(runtime, controller, new Set(['Paused', ...types]), metrics);
  });
  await aborted(runtime.signal);
  await Promise.all(runners.map((runner) => runner.stop()));
  await runtime.events.flush();
}
