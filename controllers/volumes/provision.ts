import { findServer } from '../../domain/nodes/cloud-servers.ts';
import { findNode } from '../../domain/nodes/lookup.ts';
import { claimOf, clusterTerms, MACHINE_LABEL, MACHINE_TYPE_LABEL } from '../../domain/ownership/labels.ts';
import { create, type Owner } from '../../domain/ownership/lifecycle.ts';
import { isVolumeOf, mayAdopt, VOLUME } from '../../domain/resources/volume.ts';
import {
  awaitsProvisioning,
  Claim,
  classNameOf,
  DRIVER,
  hasFinalizer,
  LOCATION_KEY,
  PersistentVolume,
  PROVISIONING_FINALIZER,
  provisionedNameOf,
  SEEN_BOUND_ANNOTATION,
  SELECTED_NODE_ANNOTATION,
  StorageClass,
} from '../../domain/volumes/objects.ts';
import { type Parameters, PV_NAME_LABEL, parametersOf } from '../../domain/volumes/parameters.ts';
import {
  allowedLocationsOf,
  assertSupported,
  isForPopulator,
  persistentVolumeFor,
  sizeFor,
  spreadOver,
} from '../../domain/volumes/request.ts';
import { withLabel, withName } from '../../hetzner/cloud/collection.ts';
import type { Volume } from '../../hetzner/cloud/volumes.ts';
import { NO_WATCH } from '../../hetzner/inventory.ts';
import { namesOf } from '../../operator/messages.ts';
import { addFinalizer, removeFinalizers, setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { reserve } from './limits.ts';
import type { VolumeScope } from './scope.ts';

// From a claim to its volume and its PersistentVolume.

type ClaimScope = VolumeScope<Claim>;

const CREATION_POLL_MS = 2000;
/** A volume that Hetzner is still creating after this long is stuck. */
const CREATION_TIMEOUT_MS = 10 * 60_000;
/** How long after a create its volume may first show: the request may be slow, or a list incomplete. */
const LATE_CREATE_MS = 30_000;
/** The scheduler may choose the same node again. */
const RESCHEDULE_PAUSE_MS = 5000;

export async function provision(scope: ClaimScope): Promise<void> {
  const existing = scope.get(PersistentVolume, provisionedNameOf(scope.object));
  const persistentVolume = existing ?? (await (awaitsProvisioning(scope.object) ? supply(scope) : wrapUp(scope)));
  // A claim that waits for another node may have a volume from an earlier try.
  if (!hasFinalizer(scope.object, PROVISIONING_FINALIZER) || (!persistentVolume && awaitsProvisioning(scope.object)))
    return;
  // The claim may go before Kubernetes has bound it.
  if (persistentVolume?.spec.claimRef?.uid === scope.object.metadata.uid) {
    await scope.workload.amend(PersistentVolume, persistentVolume, (draft) =>
      setEntry(draft, 'annotations', SEEN_BOUND_ANNOTATION, draft.metadata.uid),
    );
  }
  await removeFinalizer(scope);
}

/** Kubernetes binds the claim at the same time, so this does not wait for the cache. */
async function removeFinalizer(scope: ClaimScope): Promise<void> {
  await scope.workload.amend(Claim, scope.object, (draft) => removeFinalizers(draft, [PROVISIONING_FINALIZER]));
}

/** Undefined if the claim is not to get a volume yet. */
async function supply(scope: ClaimScope): Promise<PersistentVolume | undefined> {
  const claim = scope.object;
  if (isForPopulator(claim)) return undefined;
  const storageClass = scope.get(StorageClass, classNameOf(claim));
  if (storageClass?.provisioner !== DRIVER) {
    const cause = `There is no StorageClass ${classNameOf(claim)} with the provisioner ${DRIVER}`;
    throw new Stalled('StorageClassInvalid', `${cause}: create it`);
  }
  const nodeName = claim.metadata.annotations?.[SELECTED_NODE_ANNOTATION];
  if (storageClass.volumeBindingMode === 'WaitForFirstConsumer' && !nodeName) return undefined;
  assertSupported(claim);
  const parameters = await readParameters(scope, storageClass);
  const cloud = await scope.openCloud((draft) => addFinalizer(draft, PROVISIONING_FINALIZER));
  const volume = (await findVolume(scope, cloud)) ?? (await createVolume(scope, cloud, storageClass, parameters));
  await waitUntilAvailable(scope, cloud, volume);
  if (parameters.ignored.length > 0) {
    const cause = `StorageClass ${storageClass.metadata.name} has parameters with no effect`;
    scope.event('Warning', 'ParameterIgnored', `${cause}: ${namesOf(parameters.ignored)}`);
  }
  await scope.confirm((draft) => addFinalizer(draft, PROVISIONING_FINALIZER));
  const created = await scope.workload.create(
    PersistentVolume,
    persistentVolumeFor(claim, volume, storageClass, parameters),
  );
  scope.event('Normal', 'ProvisioningSucceeded', `Provisioned ${created.metadata.name} as volume ${volume.id}`);
  return created;
}

/**
 * For a claim that was deleted, or bound to something else, after its volume had been asked for. If the volume is
 * there it gets its PersistentVolume all the same, which Kubernetes then releases, so the reclaim policy decides.
 */
async function wrapUp(scope: ClaimScope): Promise<PersistentVolume | undefined> {
  const claim = scope.object;
  if (!hasFinalizer(claim, PROVISIONING_FINALIZER)) return undefined;
  if (claim.spec.volumeName === provisionedNameOf(claim)) return undefined;
  const cloud = await scope.openCloud();
  await scope.assertProject(cloud);
  scope.spend(cloud.project);
  await cloud.project.volumes.search({ name: provisionedNameOf(claim) });
  const volume = (await candidates(scope, cloud)).find((each) => isVolumeOf(scope.cluster, each));
  if (!volume) {
    const { creationTimestamp, deletionTimestamp = creationTimestamp } = claim.metadata;
    const leftMs = scope.owner.clock.untilDeadline(deletionTimestamp, LATE_CREATE_MS);
    if (leftMs <= 0) return undefined;
    throw new Waiting('WaitingForHetzner', 'Waiting to see whether Hetzner has created a volume', leftMs);
  }
  await waitUntilAvailable(scope, cloud, volume);
  const storageClass = scope.get(StorageClass, classNameOf(claim));
  const parameters = storageClass && (await readParameters(scope, storageClass).catch(unlessStalled));
  return scope.workload.create(PersistentVolume, persistentVolumeFor(claim, volume, storageClass, parameters));
}

function unlessStalled(error: unknown): undefined {
  if (!(error instanceof Stalled)) throw error;
}

/** The cache drops annotations, from which the name of a Secret may come. */
async function readParameters({ workload, object }: ClaimScope, storageClass: StorageClass): Promise<Parameters> {
  const needsAnnotations = JSON.stringify(storageClass.parameters ?? {}).includes('pvc.annotations');
  const whole = needsAnnotations ? await workload.client.get(Claim, object.metadata) : undefined;
  try {
    return parametersOf(storageClass, whole?.metadata.uid === object.metadata.uid ? whole : object);
  } catch (error) {
    // For the same reason, a new annotation wakes nothing.
    throw needsAnnotations && error instanceof Stalled ? new Stalled(error.reason, error.message, 30_000) : error;
  }
}

/** By its label too, since it may have been renamed. */
function candidates(scope: ClaimScope, { project }: Owner): Promise<Volume[]> {
  const name = provisionedNameOf(scope.object);
  return project.volumes.read(scope.owner, [withName(name), withLabel(PV_NAME_LABEL, name)]);
}

/** The result of an earlier try. Hetzner's controller may have made that, just before a switch. */
async function findVolume(scope: ClaimScope, cloud: Owner): Promise<Volume | undefined> {
  const all = await candidates(scope, cloud);
  const ours = all.find((each) => isVolumeOf(scope.cluster, each));
  const namesake = all.find(({ name }) => name === provisionedNameOf(scope.object));
  if (ours || !namesake) return ours;
  if (mayAdopt(scope.cluster, namesake)) return scope.adopt(cloud, namesake);
  const remedy = "if it is this claim's, have the administrator add that name to cloudProvider.volumes.allowed";
  throw new Stalled('VolumeNotAllowed', `A volume named ${namesake.name} exists, and is not this cluster's: ${remedy}`);
}

async function createVolume(
  scope: ClaimScope,
  cloud: Owner,
  storageClass: StorageClass,
  { labels }: Parameters,
): Promise<Volume> {
  const [name, size] = [provisionedNameOf(scope.object), sizeFor(scope.object)];
  const nodeName = scope.object.metadata.annotations?.[SELECTED_NODE_ANNOTATION];
  const location = await (nodeName ? locationOf(scope, cloud, nodeName) : chooseLocation(scope, cloud, storageClass));
  await reserve(scope.owner, cloud.project, { name, size });
  try {
    return await create(cloud, VOLUME, {
      name,
      labels,
      // Hetzner refuses a second volume of the same name, so no search is needed.
      duplicates: [],
      send: (identity) => cloud.project.volumes.create({ ...identity, size, location }),
    });
  } catch (error) {
    // Hetzner has refused, so there is no volume to hold the claim for.
    if (error instanceof Stalled && error.reason !== 'HCloudKeepsFailing') await removeFinalizer(scope);
    throw error;
  }
}

/** From the node's machine. What the Node and its CSINode say is not asked. */
async function locationOf(scope: ClaimScope, { project }: Owner, nodeName: string): Promise<string> {
  const { owner, cluster } = scope;
  const node = findNode(owner, cluster, nodeName);
  if ('unknown' in node || node.host) {
    const remedy = `keep the pod on cloud servers, as by allowedTopologies with ${LOCATION_KEY} in its StorageClass`;
    const cause =
      'unknown' in node
        ? `${node.unknown}. The scheduler chooses again; if it keeps choosing that node, cordon it`
        : `${nodeName} is a dedicated server, which can have no volume: ${remedy}`;
    // Without this annotation, the scheduler chooses again.
    await owner.clock.sleep(RESCHEDULE_PAUSE_MS, owner.runtime.signal);
    await scope.confirm((draft) => setEntry(draft, 'annotations', SELECTED_NODE_ANNOTATION));
    throw new Stalled('NodeCannotHaveVolumes', cause);
  }
  const server = await findServer(owner, project, cluster, node.machine);
  if (server) return server.location.name;
  throw new Waiting('WaitingForNodeServer', `Hetzner does not list the server of ${nodeName}`);
}

/** For a class that binds at once: where the cluster has cloud workers, or else any cloud servers. */
async function chooseLocation(scope: ClaimScope, cloud: Owner, storageClass: StorageClass): Promise<string> {
  const { cluster, object: claim } = scope;
  const allowed = allowedLocationsOf(storageClass);
  const servers = (await cloud.project.servers.read(NO_WATCH, clusterTerms(cluster))).filter(
    (server) =>
      claimOf(cluster, server) === 'ours' &&
      MACHINE_LABEL in server.labels &&
      (allowed?.includes(server.location.name) ?? true),
  );
  const workers = servers.filter(({ labels }) => labels[MACHINE_TYPE_LABEL] === 'worker');
  const present = new Set((workers.length > 0 ? workers : servers).map(({ location }) => location.name));
  if (present.size === 0) await scope.assertProject(cloud);
  const location = spreadOver(present.size > 0 ? [...present] : (allowed ?? []), claim);
  if (location) return location;
  const remedy = `add a cloud machine, or name a location in allowedTopologies of StorageClass ${storageClass.metadata.name}`;
  throw new Stalled(
    'NodeCannotHaveVolumes',
    `The cluster has no cloud server for the volume: ${remedy}`,
    cloud.syncPeriodMs,
  );
}

/** Only after a restart or a failure is a volume found that Hetzner is still creating. */
async function waitUntilAvailable(
  scope: ClaimScope,
  { project }: Owner,
  { id, status, created }: Volume,
): Promise<void> {
  if (status === 'available') return;
  const leftMs = scope.owner.clock.untilDeadline(created, CREATION_TIMEOUT_MS);
  if (leftMs <= 0) {
    const remedy = `run "hcloud volume delete ${id}", and another is created`;
    throw new Stalled('VolumeNotAvailable', `Hetzner has not finished creating volume ${id}: ${remedy}`);
  }
  const pollMs = Math.max(CREATION_POLL_MS, (CREATION_TIMEOUT_MS - leftMs) / 4);
  await project.volumes.get(scope.owner, id, { pollMs });
  throw new Waiting('WaitingForHetzner', `Waiting for Hetzner to create volume ${id}`, Math.min(pollMs, leftMs));
}
