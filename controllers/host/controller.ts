import { Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ABANDON_ANNOTATION, finalizersOf, isRequested, RELEASE_ANNOTATION } from '../../api/names.ts';
import { dropOurOwners } from '../../domain/accounts/secrets.ts';
import { forgetVSwitch } from '../../domain/addresses/allocation.ts';
import { VSWITCH_READS } from '../../domain/addresses/pool-reader.ts';
import { outdatedHostStateOf } from '../../domain/hosts/claims.ts';
import { faultOf, isQuarantined, NO_ERROR } from '../../domain/hosts/faults.ts';
import { writeHostLabels } from '../../domain/hosts/labels.ts';
import { POOL_READS } from '../../domain/hosts/pools.ts';
import { namedDisks } from '../../domain/hosts/root-disks.ts';
import { hostStateOf, type ProvisioningState, provisioningStateOf, writeHostState } from '../../domain/hosts/state.ts';
import { reasonFor } from '../../domain/install/rescue-job.ts';
import type { Services } from '../../domain/services.ts';
import { ScriptFailed } from '../../hetzner/host-shell.ts';
import type { Controller } from '../../operator/controller.ts';
import type { KubeObject } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { BaseScope, Predicate } from '../../operator/scope.ts';
import { endQuarantineOnRequest, quarantine } from './faults.ts';
import { endHoldWhenDue, poolToHoldFor, withNoteOnHold } from './hold.ts';
import { addHostMetrics } from './metrics.ts';
import { DISK_CONDITIONS, reportMissingDisks } from './missing-disks.ts';
import { catchUpWithMachine, knownInstallOf } from './outdated-state.ts';
import { RebootsExhausted } from './reboot.ts';
import { dropIdleRequests, readRequests } from './requests.ts';
import { LISTED_CONDITION, lookInRobot } from './robot-status.ts';
import { HostScope } from './scope.ts';
import { followServiceMode, waitForTechnician } from './service-mode.ts';
import { deprovisioning } from './states/deprovisioning.ts';
import { ensureProvisioned } from './states/ensure-provisioned.ts';
import { free } from './states/free.ts';
import { imageInstalling } from './states/image-installing.ts';
import { inspecting } from './states/inspecting.ts';
import { preProvisioning } from './states/pre-provisioning.ts';
import { preparing } from './states/preparing.ts';
import { provisioned } from './states/provisioned.ts';
import { registering } from './states/registering.ts';

/** A handler enters another state, throws to wait, or returns because the host is at rest. */
const HANDLERS: Record<ProvisioningState, (host: HostScope) => Promise<void>> = {
  '': free,
  inspecting,
  preparing,
  registering,
  'pre-provisioning': preProvisioning,
  'image-installing': imageInstalling,
  'ensure-provisioned': ensureProvisioned,
  provisioned,
  deprovisioning,
};

const INSTALLED_STATES: ProvisioningState[] = [
  'image-installing',
  'ensure-provisioned',
  'provisioned',
  'deprovisioning',
];
const SCRIPT_RETRY_MS = 60_000;

export function hostController(services: Services): Controller<HetznerBareMetalHost> {
  addHostMetrics(services);
  return {
    name: 'hetznerbaremetalhost',
    resource: HetznerBareMetalHost,
    predicate,
    reads: [HetznerBareMetalMachine, Machine, HetznerCluster, ...VSWITCH_READS, ...POOL_READS],
    conditions: ['SSHReachable', LISTED_CONDITION, ...DISK_CONDITIONS],
    finalizers: finalizersOf(HetznerBareMetalHost),
    concurrency: services.settings.concurrency.host,
    reconcile: (scope) => advance(new HostScope(scope, services)),
    finalize: (scope) => finalize(new HostScope(scope, services)),
  };
}

/** A host is paused with its machine. */
function predicate(scope: BaseScope, object: KubeObject): ReturnType<Predicate> {
  const own = scope.runtime.predicate(scope, object);
  const name = (object as HetznerBareMetalHost).spec.consumerRef?.name;
  const machine = own === 'active' && name ? scope.get(HetznerBareMetalMachine, name) : undefined;
  return machine && scope.runtime.predicate(scope, machine) === 'paused' ? 'paused' : own;
}

async function advance(host: HostScope): Promise<void> {
  await takeOverFromCaph(host);
  host.scope.setCondition('SSHReachable');
  host.scope.updateAtEnd((draft) => writeHostLabels(draft, host.scope.status.robot));
  await readRequests(host);
  if (host.spec.consumerRef) await host.scope.addFinalizer();
  await catchUpWithMachine(host);
  await endQuarantineOnRequest(host);
  if (await isToBeReleased(host)) await beginRelease(host);
  await endHoldWhenDue(host);
  await followServiceMode(host);
  await dropIdleRequests(host);
  try {
    await runHandlers(host);
  } finally {
    reportMissingDisks(host);
  }
}

async function runHandlers(host: HostScope): Promise<void> {
  let provisioningState: ProvisioningState;
  do {
    provisioningState = host.provisioningState;
    // A host that is worked on reads Robot as part of that.
    const isIdle = (provisioningState === '' && !host.spec.consumerRef) || host.spec.serviceMode;
    if (isIdle) await lookInRobot(host);
    waitForTechnician(host);
    const fault = faultOf(host.scope.object);
    if (fault && provisioningState !== 'deprovisioning' && provisioningState !== 'inspecting')
      throw withNoteOnHold(host, fault);
    await HANDLERS[provisioningState](host).catch((error: unknown) => report(host, error));
  } while (host.provisioningState !== provisioningState);
}

/** Gives a reason to the failures that any state may meet. */
async function report(host: HostScope, error: unknown): Promise<never> {
  if (error instanceof RebootsExhausted) return quarantine(host, 'RebootTimedOut', error.message);
  if (!(error instanceof ScriptFailed)) throw error;
  const remedy = 'Look into it in the rescue system, or delete the Machine';
  throw new Stalled(reasonFor(error), `${await host.redact(error.message)}. ${remedy}`, SCRIPT_RETRY_MS);
}

/** A claimed host serves its machine to the end. */
async function finalize(host: HostScope): Promise<void> {
  const isFree = (): boolean => host.provisioningState === '' && !host.spec.consumerRef && !host.state.heldFor;
  if (!isFree()) await advance(host).catch((error: unknown) => isFree() || Promise.reject(error));
  if (isFree()) return forgetVSwitch(host.scope);
  throw new Waiting('HostInUse', `The host goes once its machine ${host.spec.consumerRef?.name} has been deleted`);
}

/** A host is freed only by its machine's deletion, or by a user's `release` or `abandon` annotation. */
async function isToBeReleased(host: HostScope): Promise<boolean> {
  const { provisioningState, spec, machine, scope } = host;
  if (
    provisioningState === 'deprovisioning' ||
    provisioningState === 'inspecting' ||
    (provisioningState === '' && !spec.consumerRef)
  )
    return false;
  if (machine) return machine.metadata.deletionTimestamp !== undefined;
  const { deletionTimestamp, namespace } = scope.object.metadata;
  const isAbandoned = deletionTimestamp && isRequested(scope.object, ABANDON_ANNOTATION);
  if (!isAbandoned && !host.isAskedTo(RELEASE_ANNOTATION)) return false;
  // The cache may only be behind, and then the machine's arrival in it wakes us.
  const name = spec.consumerRef?.name;
  const stored = name ? await scope.runtime.store.client.get(HetznerBareMetalMachine, { namespace, name }) : undefined;
  if (!stored || scope.get(HetznerBareMetalMachine, stored.metadata.name)?.metadata.uid === stored.metadata.uid)
    return true;
  throw new Waiting('WaitingForMachine', `Waiting for the HetznerBareMetalMachine ${name}`);
}

function beginRelease(host: HostScope): Promise<void> {
  const { scope, machine, state } = host;
  const isOutdated = machine && outdatedHostStateOf(scope, scope.object, machine);
  const install = isOutdated ? knownInstallOf(state) : { isClean: state.isClean ?? true };
  const heldFor = poolToHoldFor(host, Boolean(isOutdated) || host.provisioningState === 'provisioned');
  const servicePhase = state.servicePhase === 'booting' ? undefined : state.servicePhase;
  return host.enter('deprovisioning', { ...install, heldFor, servicePhase });
}

function takeOverFromCaph({ scope }: HostScope): Promise<void> {
  return scope.update((draft) => {
    // An owner would let the garbage collector take the host with its machine, and old conditions would mislead.
    dropOurOwners(draft);
    if (!draft.spec.status) return;
    writeHostState(draft, { conditions: undefined, v1beta2: undefined });
    // CAPH installed on the disks in rootDeviceHints. Copy them now: the hints may be edited for the next install, and
    // a wipe must not follow that edit.
    if (INSTALLED_STATES.includes(provisioningStateOf(draft)) && hostStateOf(draft).isClean === undefined) {
      writeHostState(draft, { isClean: false, installedDisks: namedDisks(draft.spec.rootDeviceHints) });
    }
    // The machine that such an error was about is gone, and nothing else would clear it.
    if (provisioningStateOf(draft) === '' && !isQuarantined(draft)) writeHostState(draft, NO_ERROR);
  });
}
