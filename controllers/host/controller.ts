import { Cluster, Machine } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf, RELEASE_ANNOTATION } from '../../api/names.ts';
import { dropOurOwners } from '../../domain/accounts/secrets.ts';
import { forgetVSwitch } from '../../domain/addresses/allocation.ts';
import { VSWITCH_READS } from '../../domain/addresses/pool-reader.ts';
import { clusterNameOf } from '../../domain/clusters/owners.ts';
import { awaitsRemovalOfData } from '../../domain/hosts/erase.ts';
import { writeHostLabels } from '../../domain/hosts/labels.ts';
import { POOL_READS } from '../../domain/hosts/pools.ts';
import { writeHostState } from '../../domain/hosts/state.ts';
import { SSH_CONDITION } from '../../domain/install/rescue-session.ts';
import type { Services } from '../../domain/services.ts';
import type { Controller } from '../../operator/controller.ts';
import type { KubeObject } from '../../operator/objects.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { BaseScope, Predicate } from '../../operator/scope.ts';
import { HEALTH_CONDITIONS, reportHealth } from './disk-health.ts';
import { addDiskMetrics } from './disk-metrics.ts';
import { assertNoDataPromisedGone, ERASED_CONDITION, isToBeErased, reportErase } from './erase-request.ts';
import { addHostMetrics } from './metrics.ts';
import { DISK_CONDITIONS, reportMissingDisks } from './missing-disks.ts';
import { readRequests } from './requests.ts';
import { LISTED_CONDITION } from './robot-status.ts';
import { HostScope } from './scope.ts';
import { runStateMachine } from './state-machine.ts';

export function hostController(services: Services): Controller<HetznerBareMetalHost> {
  addHostMetrics(services);
  addDiskMetrics(services);
  return {
    name: 'hetznerbaremetalhost',
    resource: HetznerBareMetalHost,
    predicate,
    reads: [HetznerBareMetalMachine, Machine, HetznerCluster, ...VSWITCH_READS, ...POOL_READS],
    conditions: [SSH_CONDITION, LISTED_CONDITION, ERASED_CONDITION, ...DISK_CONDITIONS, ...HEALTH_CONDITIONS],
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

/**
 * In a move or a restore, a host arrives before the Cluster that pauses it, and leaves after it. So it counts as paused
 * while nothing of its cluster is here. Unlike a pause, that ends if the user gives the cluster up.
 */
function waitForOwnCluster(host: HostScope): void {
  const { scope, spec, state, object } = host;
  const name = clusterNameOf(object);
  if (!name || !(spec.consumerRef || state.heldFor) || host.machine) return;
  if (object.metadata.deletionTimestamp || host.isAskedTo(RELEASE_ANNOTATION)) return;
  if (scope.select(Cluster, name, Boolean) || scope.select(HetznerCluster, state.hetznerClusterRef, Boolean)) return;
  if (spec.consumerRef) host.waitForConsumer();
  const remedy = `If it is gone for good, annotate the host with ${RELEASE_ANNOTATION}=true`;
  throw new Waiting('WaitingForCluster', `Waiting for the Cluster ${name}. ${remedy}`);
}

async function advance(host: HostScope): Promise<void> {
  const { scope } = host;
  await host.update((draft) => {
    // An owner, which CAPH sets, would let the garbage collector delete the host with its machine.
    dropOurOwners(draft);
    // Stores what `hostStateOf` has migrated.
    if (draft.spec.status) writeHostState(draft, {});
  });
  scope.setCondition(SSH_CONDITION);
  await readRequests(host);
  if (host.spec.consumerRef || awaitsRemovalOfData(host.object)) await scope.addFinalizer();
  waitForOwnCluster(host);
  let failure: unknown;
  try {
    await runStateMachine(host);
  } catch (error) {
    failure = error;
    throw error;
  } finally {
    await reportHealth(host);
    await host.finish((draft) => writeHostLabels(draft, scope.status.robot));
    reportMissingDisks(host);
    reportErase(host, failure);
  }
}

/** A host that is being deleted goes on working for its machine, and goes once it is free and erased, if asked. */
async function finalize(host: HostScope): Promise<void> {
  const isFree = (): boolean =>
    host.provisioningState === '' && !host.spec.consumerRef && !host.state.heldFor && !isToBeErased(host);
  if (!isFree()) await advance(host).catch((error: unknown) => isFree() || Promise.reject(error));
  if (isFree()) {
    assertNoDataPromisedGone(host);
    return forgetVSwitch(host.scope);
  }
  throw new Waiting('HostInUse', `The host goes once its machine ${host.spec.consumerRef?.name} has been deleted`);
}
