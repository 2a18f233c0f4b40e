import type { Routes } from '../simulator.ts';
import { paged, refuse } from './replies.ts';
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

/** What an action that has failed leaves of its result. `half` is `nothing` where a change has no parts. */
export const LEFTOVERS = ['nothing', 'half', 'all'] as const;

export interface LateFailure {
  /** Default: any. */
  command?: string;
  code?: string;
  leaves?: (typeof LEFTOVERS)[number];
  /** How many actions fail. Default: the next one. */
  times?: number;
}

/** What an action does as it ends, by how much of it has worked. */
export type Endings = Partial<Record<(typeof LEFTOVERS)[number], () => unknown>>;

/** Changes that take time. Each holds its resource until it ends, and takes effect only then. */
export class Actions {
  durationMs = 100;
  readonly #all = new Map<number, SimulatedAction>();
  /** How many actions run on each resource. IDs are unique across kinds. */
  readonly #running = new Map<number, number>();
  readonly #failures = new Set<LateFailure & { times: number }>();

  /** Matching actions are accepted with a 2xx, and then end in an error. The returned function ends that early. */
  failLate(given: LateFailure = {}): () => void {
    const failure = { times: 1, ...given };
    this.#failures.add(failure);
    return () => this.#failures.delete(failure);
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
  run(command: string, type: string, resource: { id: number }, endings: Endings): { action: SimulatedAction } {
    this.refuseIfBusy(type, resource);
    return { action: this.start(command, type, resource, endings) };
  }

  /** An action that comes `after` another is cancelled if that has failed. It holds a `server` too. */
  start(
    command: string,
    type: string,
    { id }: { id: number },
    endings: Endings,
    { ms = this.durationMs, after, server }: { ms?: number; after?: SimulatedAction; server?: { id: number } } = {},
  ): SimulatedAction {
    const begun = { started: new Date().toISOString(), finished: null, progress: 0, error: null };
    const resources = [...(server ? [{ id: server.id, type: 'server' }] : []), { id, type }];
    const action: SimulatedAction = { id: nextID(), command, status: 'running', resources, ...begun };
    const planned = this.#takeFailure(command);
    this.#all.set(action.id, action);
    for (const held of resources) this.#running.set(held.id, (this.#running.get(held.id) ?? 0) + 1);
    const end = (): void => {
      const failure: LateFailure | undefined = after?.error ? { code: 'canceled' } : planned;
      for (const held of resources) this.#running.set(held.id, (this.#running.get(held.id) ?? 1) - 1);
      const error = failure ? { code: failure.code ?? 'action_failed', message: 'action failed' } : null;
      Object.assign(action, {
        status: error ? 'error' : 'success',
        progress: 100,
        finished: new Date().toISOString(),
        error,
      });
      const left = failure ? (failure.leaves ?? 'nothing') : 'all';
      (left === 'half' ? (endings.half ?? endings.nothing) : endings[left])?.();
    };
    setTimeout(end, ms).unref();
    return action;
  }

  /** Whether the next action with this command is to fail, and leave its work undone. */
  willFail(command: string): boolean {
    const failure = this.#failureOf(command);
    return failure !== undefined && failure.leaves !== 'all';
  }

  #failureOf(command: string): (LateFailure & { times: number }) | undefined {
    return [...this.#failures].find((failure) => command === (failure.command ?? command));
  }

  #takeFailure(command: string): LateFailure | undefined {
    const failure = this.#failureOf(command);
    if (failure && --failure.times <= 0) this.#failures.delete(failure);
    return failure;
  }

  readonly routes: Routes = {
    'GET /actions': ({ query }) => {
      if (!query.has('id')) refuse(410, 'deprecated_api_endpoint');
      return { status: 200, body: { actions: query.getAll('id').flatMap((id) => this.#all.get(Number(id)) ?? []) } };
    },
    'GET /(?:servers|volumes)/{}/actions': (request, id) => {
      const all = [...this.#all.values()].filter(({ resources }) => resources.some((each) => each.id === Number(id)));
      return paged(request, 'actions', all, (action) => action);
    },
    'GET /actions/{}': (_request, id) => ({
      status: 200,
      body: { action: this.#all.get(Number(id)) ?? refuse(404, 'not_found') },
    }),
  };
}
