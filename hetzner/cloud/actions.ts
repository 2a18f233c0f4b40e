import { type Static, Type } from 'typebox';
import type { Clock } from '../../time/clock.ts';
import { ActionFailed, afterAcceptance, ignoring, NoAnswer } from '../errors.ts';
import { nullable } from '../validation.ts';
import type { CloudBudget } from './budget.ts';
import type { CloudSession } from './session.ts';

const action = Type.Object({
  id: Type.Integer(),
  command: Type.String(),
  status: Type.String(),
  started: Type.String(),
  resources: Type.Array(Type.Object({ id: Type.Integer(), type: Type.String() })),
  error: Type.Optional(nullable(Type.Object({ code: Type.String(), message: Type.String() }))),
});
export type Action = Static<typeof action>;

/** The ways in which a reply names the actions that it started. */
export const started = Type.Object({
  action: Type.Optional(nullable(action)),
  actions: Type.Optional(Type.Array(action)),
  next_actions: Type.Optional(Type.Array(action)),
});
export type Started = Static<typeof started>;
const oneAction = Type.Object({ action });
const actionList = Type.Object({ actions: Type.Array(action) });

const IDS_PER_REQUEST = 25;
const LONGEST_POLL_MS = 5000;
const TIMEOUT_MS = 120_000;

export function failureOf({ command, error }: Action): ActionFailed {
  const { code, message } = error ?? { code: 'action_failed', message: 'no cause given' };
  return new ActionFailed('Cloud', code, `Cloud failed to ${command}: ${code}: ${message}`);
}

/** Waits for actions. All that run at one time share their polls. */
export class Actions {
  readonly #clock: Clock;
  readonly #session: CloudSession;
  readonly #budget: CloudBudget;
  readonly #awaited = new Map<number, { action: Action; since: number }>();
  #poll?: Promise<void>;

  constructor(session: CloudSession, budget: CloudBudget, clock: Clock) {
    this.#clock = clock;
    this.#session = session;
    this.#budget = budget;
  }

  /** Undefined if Hetzner no longer knows it. */
  async read(id: number): Promise<Action | undefined> {
    return (await this.#session.request('GET', `/actions/${id}`, oneAction).catch(ignoring('not_found')))?.action;
  }

  /** The action that created a server which still exists, if Hetzner has kept it. */
  async creationOf(serverID: number): Promise<Action | undefined> {
    const oldestFirst = { sort: 'id:asc' };
    const reply = await this.#session.request('GET', `/servers/${serverID}/actions`, actionList, oldestFirst);
    return reply.actions.find(({ command }) => command === 'create_server');
  }

  /** Resolves when all that a reply started has succeeded. */
  async finish({ action, actions = [], next_actions = [] }: Started): Promise<void> {
    await Promise.all([...(action ? [action] : []), ...actions, ...next_actions].map((each) => this.#finish(each)));
  }

  async #finish(action: Action): Promise<void> {
    const entry = { action, since: this.#clock.now() };
    this.#awaited.set(action.id, entry);
    try {
      while (entry.action.status === 'running') {
        if (this.#clock.now() - entry.since > TIMEOUT_MS)
          throw new NoAnswer('Cloud', `Cloud has not finished ${action.command}`);
        this.#poll ??= this.#pollAll().finally(() => {
          this.#poll = undefined;
        });
        await this.#poll.catch(afterAcceptance);
      }
    } finally {
      this.#awaited.delete(action.id);
    }
    if (entry.action.status !== 'success') throw failureOf(entry.action);
  }

  /** The longer the youngest action has run, the longer the pause. */
  async #pollAll(): Promise<void> {
    const youngestMs = this.#clock.now() - Math.max(...[...this.#awaited.values()].map(({ since }) => since));
    const paceMs = this.#budget.paceMs(Math.ceil(this.#awaited.size / IDS_PER_REQUEST));
    await this.#clock.sleep(Math.max(Math.min(youngestMs, LONGEST_POLL_MS), paceMs));
    const ids = [...this.#awaited.keys()];
    while (ids.length > 0) {
      const reply = await this.#session.request('GET', '/actions', actionList, { id: ids.splice(0, IDS_PER_REQUEST) });
      for (const action of reply.actions) Object.assign(this.#awaited.get(action.id) ?? {}, { action });
    }
  }
}
