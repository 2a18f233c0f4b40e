import { faultOf } from '../../domain/hosts/faults.ts';
import type { LifecycleState } from '../../domain/hosts/lifecycle.ts';
import { reasonFor } from '../../domain/install/rescue-job.ts';
import { ScriptFailed } from '../../hetzner/host-shell.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { endQuarantineOnRequest, quarantine } from './faults.ts';
import { endHoldWhenDue } from './hold.ts';
import { keepNodeOnRequest } from './outdated-state.ts';
import { RebootsExhausted } from './reboot.ts';
import { beginRelease } from './release.ts';
import { dropIdleRequests } from './requests.ts';
import type { HostScope } from './scope.ts';
import { bootingAfterRepair } from './states/booting-after-repair.ts';
import { deprovisioning } from './states/deprovisioning.ts';
import { ensureProvisioned } from './states/ensure-provisioned.ts';
import { erasing } from './states/erasing.ts';
import { free } from './states/free.ts';
import { imageInstalling } from './states/image-installing.ts';
import { beginRepair, inRepair } from './states/in-repair.ts';
import { inspecting } from './states/inspecting.ts';
import { inspectingAfterRepair } from './states/inspecting-after-repair.ts';
import { preProvisioning } from './states/pre-provisioning.ts';
import { preparing } from './states/preparing.ts';
import { provisioned } from './states/provisioned.ts';
import { rebuildingAfterRepair } from './states/rebuilding-after-repair.ts';
import { registering } from './states/registering.ts';
import { applyTransition, type Handler, RescueLost, stateToStartOverIn } from './transition.ts';

const HANDLERS: Record<LifecycleState, Handler> = {
  free,
  inspecting,
  erasing,
  preparing,
  registering,
  'pre-provisioning': preProvisioning,
  'image-installing': imageInstalling,
  'ensure-provisioned': ensureProvisioned,
  provisioned,
  'in-repair': inRepair,
  'inspecting-after-repair': inspectingAfterRepair,
  'rebuilding-after-repair': rebuildingAfterRepair,
  'booting-after-repair': bootingAfterRepair,
  deprovisioning,
};

/** What moves a host out of whichever state it is in. They run in this order, before the state's handler. */
const INTERRUPTS: Handler[] = [keepNodeOnRequest, endQuarantineOnRequest, beginRelease, endHoldWhenDue, beginRepair];

/** In any other state, an error that is stored on the host stops all work. */
const RUN_DESPITE_ERROR: LifecycleState[] = ['free', 'inspecting', 'erasing', 'in-repair', 'deprovisioning'];

const SCRIPT_RETRY_MS = 60_000;

/** Runs one state's handler after another, until one of them waits or the host is at rest. */
export async function runStateMachine(host: HostScope): Promise<void> {
  for (const interrupt of INTERRUPTS) {
    const transition = await interrupt(host);
    if (transition) await applyTransition(host, transition);
  }
  await dropIdleRequests(host);
  for (;;) {
    const state = host.lifecycleState;
    const fault = faultOf(host.object);
    if (fault && !RUN_DESPITE_ERROR.includes(state)) throw fault;
    const transition = await HANDLERS[state](host).catch((error: unknown) => handleFailure(host, error));
    if (!transition) return;
    await applyTransition(host, transition);
  }
}

/** For the failures that any state may meet. */
async function handleFailure(host: HostScope, error: unknown): Promise<never> {
  if (error instanceof RescueLost) {
    const changes = { errorCount: error.errorCount };
    await applyTransition(host, { to: stateToStartOverIn(host.lifecycleState), changes });
    throw new Waiting('BootingRescue', 'Starting over with a new rescue system', 0);
  }
  if (error instanceof RebootsExhausted) return quarantine(host, 'RebootTimedOut', error.message);
  if (!(error instanceof ScriptFailed)) throw error;
  const remedy = 'Look into it in the rescue system, or delete the Machine';
  throw new Stalled(reasonFor(error), `${await host.redact(error.message)}. ${remedy}`, SCRIPT_RETRY_MS);
}
