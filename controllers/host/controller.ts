import { Gauge } from 'prom-client';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf, RELEASE_ANNOTATION } from '../../api/names.ts';
import { ScriptFailed } from '../../hetzner/host-shell.ts';
import type { Controller } from '../../operator/controller.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { dropOurOwners } from '../shared/secrets.ts';
import type { Services } from '../shared/services.ts';
import { VSWITCH_READS } from '../vswitch/read.ts';
import { namedDisks } from './disks.ts';
import { clearLiftedFault, faultOf, isSetAside, setAside } from './faults.ts';
import { Host } from './host.ts';
import { quotable } from './jobs.ts';
import { RebootsExhausted } from './reboot.ts';
import { type HostState, NO_ERROR, recordOf, stateOf, writeRecord } from './record.ts';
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
const HANDLERS: Record<HostState, (host: Host) => Promise<void>> = {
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

const INSTALLED_STATES: HostState[] = ['image-installing', 'ensure-provisioned', 'provisioned', 'deprovisioning'];
const SCRIPT_RETRY_MS = 60_000;

export function hostController(services: Services): Controller<HetznerBareMetalHost> {
  countHosts(services);
  return {
    name: 'hetznerbaremetalhost',
    resource: HetznerBareMetalHost,
    reads: [HetznerBareMetalMachine, HetznerCluster, ...VSWITCH_READS],
    conditions: ['SSHReachable'],
    finalizers: finalizersOf(HetznerBareMetalHost),
    concurrency: services.settings.concurrency.host,
    reconcile: (pass) => advance(new Host(pass, services)),
    finalize: (pass) => finalize(new Host(pass, services)),
  };
}

async function advance(host: Host): Promise<void> {
  await takeOverFromCaph(host);
  host.pass.setCondition('SSHReachable');
  await clearLiftedFault(host);
  if (host.spec.consumerRef) await host.pass.addFinalizer();
  if (isToBeReleased(host)) await host.enter('deprovisioning', { isClean: host.record.isClean ?? true });
  await dropIdleRelease(host);
  let state: HostState;
  do {
    state = host.state;
    const fault = faultOf(host.pass.object);
    if (fault && state !== 'deprovisioning' && state !== 'inspecting') throw fault;
    await HANDLERS[state](host).catch((error: unknown) => report(host, error));
  } while (host.state !== state);
}

/** Gives a reason to the failures that any state may meet. */
async function report(host: Host, error: unknown): Promise<never> {
  if (error instanceof RebootsExhausted) return setAside(host, 'RebootTimedOut', error.message);
  if (!(error instanceof ScriptFailed)) throw error;
  const cure = 'Look into it in the rescue system, or delete the Machine';
  throw new Stalled(error.reason, `${await quotable(host, error.message)}. ${cure}`, SCRIPT_RETRY_MS);
}

/** A claimed host serves its machine to the end. */
async function finalize(host: Host): Promise<void> {
  const isFree = (): boolean => host.state === '' && !host.spec.consumerRef;
  if (!isFree()) await advance(host).catch((error: unknown) => isFree() || Promise.reject(error));
  if (isFree()) return;
  throw new Waiting('HostInUse', `The host goes once its machine ${host.spec.consumerRef?.name} has been deleted`);
}

/** Only a deletion or a user's word frees a host. */
function isToBeReleased(host: Host): boolean {
  const { state, spec, machine, pass } = host;
  if (state === 'deprovisioning' || state === 'inspecting' || (state === '' && !spec.consumerRef)) return false;
  if (machine) return machine.metadata.deletionTimestamp !== undefined;
  return pass.object.metadata.deletionTimestamp !== undefined || host.isAskedTo(RELEASE_ANNOTATION);
}

/** Left in place, it would wipe the node when its machine is next missing for a moment, as in a move. */
async function dropIdleRelease(host: Host): Promise<void> {
  if (host.state === 'deprovisioning' || !host.isAskedTo(RELEASE_ANNOTATION)) return;
  await host.removeAnnotation(RELEASE_ANNOTATION);
  const cause = `Removed ${RELEASE_ANNOTATION}, which is only for a host whose machine no longer exists`;
  host.pass.warn('ReleaseIgnored', `${cause}. To free a host in use, delete its Machine`);
}

function takeOverFromCaph({ pass }: Host): Promise<void> {
  return pass.update((draft) => {
    // An owner would let the garbage collector take the host with its machine, and old conditions would mislead.
    dropOurOwners(draft);
    if (!draft.spec.status) return;
    writeRecord(draft, { conditions: undefined, v1beta2: undefined });
    // CAPH installed where the hints said. They may be edited for the next install, and must not steer a wipe then.
    if (INSTALLED_STATES.includes(stateOf(draft)) && recordOf(draft).isClean === undefined) {
      writeRecord(draft, { isClean: false, installedDisks: namedDisks(draft.spec.rootDeviceHints) });
    }
    // The machine that such an error was about is gone, and nothing else would clear it.
    if (stateOf(draft) === '' && !isSetAside(draft)) writeRecord(draft, NO_ERROR);
  });
}

function countHosts({ registry, store }: Services): void {
  const hosts: Gauge<'namespace' | 'state'> = new Gauge({
    name: 'capi_hetzner_hosts',
    help: 'Dedicated hosts, by state.',
    labelNames: ['namespace', 'state'],
    registers: [registry],
    collect: () => {
      hosts.reset();
      for (const host of store.cache(HetznerBareMetalHost).list()) {
        hosts.inc({ namespace: host.metadata.namespace, state: faultOf(host) ? 'failed' : stateOf(host) || 'free' });
      }
    },
  });
}
