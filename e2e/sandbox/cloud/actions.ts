import type { Routes } from '../simulator.ts';
import { refuse } from './replies.ts';
import { nextID } from './store.ts';

export interface SimulatedAction {
  id: number;
  command: string;
  status: 'running' | 'success' | 'error';
  progress: number;
  started: string;
  finished: string | null;
  resources: { id: number; type: string }[];
  error: { code: string; message: string } | null;
}

/** Changes that take time. Each holds its resource until it ends, and takes effect only then. */
export class Actions {
  durationMs = 100;
  readonly #all = new Map<number, SimulatedAction>();
  /** How many actions run on each resource. IDs are unique across kinds. */
  readonly #running = new Map<number, number>();
  readonly #failures = new Map<string, { code: string; undo?: () => void }>();

  /** The next action with this command ends in an error, with no effect but `undo`. */
  failNext(command: string, code = 'action_failed', undo?: () => void): void {
    this.#failures.set(command, { code, undo });
  }

  isBusy({ id }: { id: number }): boolean {
    return Boolean(this.#running.get(id));
  }

  refuseIfBusy(type: string, resource: { id: number }): void {
    if (!this.isBusy(resource)) return;
    if (type === 'network') refuse(409, 'conflict', 'the network changed during the request');
    refuse(423, 'locked', `${type} is locked by a running action`);
  }

  /** Like `start`, but refuses while the resource is busy, and gives a reply's body. */
  run(command: string, type: string, resource: { id: number }, effect: () => unknown): { action: SimulatedAction } {
    this.refuseIfBusy(type, resource);
    return { action: this.start(command, type, resource, effect) };
  }

  start(
    command: string,
    type: string,
    { id }: { id: number },
    effect?: () => unknown,
    ms = this.durationMs,
  ): SimulatedAction {
    const begun = { started: new Date().toISOString(), finished: null, progress: 0, error: null };
    const action: SimulatedAction = { id: nextID(), command, status: 'running', resources: [{ id, type }], ...begun };
    const failure = this.#failures.get(command);
    this.#failures.delete(command);
    this.#all.set(action.id, action);
    this.#running.set(id, (this.#running.get(id) ?? 0) + 1);
    const end = (): void => {
      this.#running.set(id, (this.#running.get(id) ?? 1) - 1);
      const error = failure ? { code: failure.code, message: 'action failed' } : null;
      Object.assign(action, {
        status: error ? 'error' : 'success',
        progress: 100,
        finished: new Date().toISOString(),
        error,
      });
      (failure ? failure.undo : effect)?.();
    };
    setTimeout(end, ms).unref();
    return action;
  }

  readonly routes: Routes = {
    'GET /actions': ({ query }) => {
      if (!query.has('id')) refuse(410, 'deprecated_api_endpoint');
      return { status: 200, body: { actions: query.getAll('id').flatMap((id) => this.#all.get(Number(id)) ?? []) } };
    },
    'GET /actions/{}': (_request, id) => ({
      status: 200,
      body: { action: this.#all.get(Number(id)) ?? refuse(404, 'not_found') },
    }),
  };
}
