import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { isInstallState, type LifecycleState, type StateChanges } from '../../domain/hosts/lifecycle.ts';
import { NO_REBOOT } from '../../domain/hosts/reboot-ladder.ts';
import { fulfilRequest } from '../../domain/hosts/requests.ts';
import { withdrawReady, writeHostState } from '../../domain/hosts/state.ts';
import type { HostScope } from './scope.ts';

/** The next state, and what is stored in the same write. */
export interface Transition {
  to: LifecycleState;
  changes?: Omit<StateChanges, 'lifecycle'>;
  /** Request annotations that count as carried out. */
  fulfils?: string[];
  /** For changes outside the host state. */
  alongside?: (draft: HetznerBareMetalHost) => void;
  /** Sent once the transition is stored. */
  event?: { reason: string; message: string };
}

/** Returns the next state, returns nothing if the host stays where it is, or throws to wait. */
export type Handler = (host: HostScope) => Promise<Transition | undefined>;

/** The rescue system that a state relies on is gone, so that state starts over. */
export class RescueLost extends Error {
  readonly errorCount: number;

  constructor(errorCount: number) {
    super('The rescue system is gone');
    this.errorCount = errorCount;
  }
}

/** An install or a rebuild goes back to its beginning. Every other state boots a rescue system of its own, if it needs one. */
export function stateToStartOverIn(state: LifecycleState): LifecycleState {
  if (state === 'rebuilding-after-repair') return 'inspecting-after-repair';
  return isInstallState(state) ? 'preparing' : state;
}

/** The one place where a host changes state. The new state starts with no pending reboot and a new deadline. */
export async function applyTransition(host: HostScope, transition: Transition): Promise<void> {
  const { to, changes, fulfils = [], alongside, event } = transition;
  const { scope } = host;
  const times = { lastUpdated: scope.clock.stamp(), deadlineStartedAt: undefined };
  const entry = { ...NO_REBOOT, ...changes, ...times, lifecycle: to };
  const announce = (): void => {
    scope.log.info({ state: to }, 'Host changed state');
    if (event) scope.event(event.reason, event.message);
  };
  scope.object = await withdrawReady(scope, scope.object, 'ChangingState', `It is ${to} next`);

  // A step of an install goes on to store an intent, and its entry shares that write. `preparing` is stored at once: a
  // second host for the same server must see it before either of them reboots.
  const hasRequests = fulfils.some((annotation) => host.object.metadata.annotations?.[annotation] !== undefined);
  if (isInstallState(to) && to !== 'preparing' && !alongside && !hasRequests) return host.stageState(entry, announce);
  await host.update((draft) => {
    writeHostState(draft, entry);
    for (const annotation of fulfils) fulfilRequest(draft, annotation);
    alongside?.(draft);
  });
  announce();
}
