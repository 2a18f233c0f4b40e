import { Registry } from 'prom-client';
import type { Controller } from '../../../operator/controller.ts';
import { EventRecorder } from '../../../operator/events.ts';
import { fillCaches, runControllers } from '../../../operator/manager.ts';
import { RuntimeMetrics } from '../../../operator/metrics.ts';
import type { Runtime } from '../../../operator/scope.ts';
import { Secrets } from '../../../operator/secrets.ts';
import { Store } from '../../../operator/store.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';
import { until } from '../../harness/until.ts';
import { recordingLog, Widget, type Workshop } from './widgets.ts';

interface Running {
  kube: Kube;
  store: Store;
  stop: () => Promise<void>;
}

/** Runs these controllers in a new namespace. A widget is paused by `spec.paused`. */
export async function run(
  workshop: Workshop,
  ...parts: Omit<Controller<Widget>, 'name' | 'resource'>[]
): Promise<Running> {
  const [kube, client, { log }] = [await workshop.addNamespace(), await workshop.connect(), recordingLog()];
  const [store, shutdown] = [new Store(client, log, kube.namespace), new AbortController()];
  const runtime: Runtime = {
    clock: client.clock,
    store,
    log,
    metrics: new RuntimeMetrics(new Registry()),
    secrets: new Secrets(store),
    events: new EventRecorder(client, 'test', log),
    predicate: (_scope, widget) => ((widget as Widget).spec.paused ? 'paused' : 'active'),
    isNeighbour: () => true,
    explain: () => undefined,
    signal: shutdown.signal,
  };
  const controllers = parts.map((part, index) => ({ name: `widget-${index}`, resource: Widget, ...part }));
  await fillCaches(runtime, controllers, []);
  const running = runControllers(runtime, controllers);
  const stop = (): Promise<void> => {
    shutdown.abort();
    return running;
  };
  workshop.sandbox.onStop(() => stop().then(() => store.close()));
  return { kube, store, stop };
}

/** Stops a reconcile at `reached`, until the test calls `open`. */
export function barrier(): { reached: () => Promise<void>; open: () => void; untilReached: () => Promise<unknown> } {
  const state = { isReached: false, open: (): void => {} };
  const opened = new Promise<void>((resolve) => (state.open = resolve));
  const reached = (): Promise<void> => {
    state.isReached = true;
    return opened;
  };
  return { reached, open: state.open, untilReached: () => until('the reconcile', () => state.isReached) };
}
