import { areVolumesEnabled, isOthersVolume, isVolumeOf, mayAdopt } from '../../domain/resources/volume.ts';
import { classNameOf, isOfDriver, type PersistentVolume, volumeIDOf } from '../../domain/volumes/objects.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { NO_WATCH, withID } from '../../hetzner/inventory.ts';
import { conditionOf } from '../../operator/conditions.ts';
import { namesOf } from '../../operator/messages.ts';
import { keyOf, type Secret } from '../../operator/objects.ts';
import { projectOf } from './cloud.ts';
import type { Examination } from './examination.ts';
import type { Workload } from './workload.ts';

const CHECK = 'Volumes';
/** The workload cluster can invent any number of IDs, and must not spend the project's requests that way. */
const MAX_DIRECT_READS = 20;

export function checkVolumesCondition(exam: Examination): void {
  const { hetznerCluster, cluster } = exam.objects;
  if (!areVolumesEnabled(hetznerCluster) || !cluster?.status?.initialization?.controlPlaneInitialized) return;
  if (conditionOf(hetznerCluster, 'VolumesReady')?.status === 'True')
    exam.note(CHECK, 'ok', 'The operator looks after volumes');
  exam.relayCondition(CHECK, hetznerCluster, 'VolumesReady');
}

/** No provisioner looks at such a claim, so nothing else reports it. */
export function checkClaims(exam: Examination, { claims, storageClasses }: Workload): void {
  if (!areVolumesEnabled(exam.objects.hetznerCluster)) return;
  const classes = new Set(storageClasses.map(({ metadata }) => metadata.name));
  const stuck = claims.filter((claim) => claim.status?.phase === 'Pending' && !classes.has(classNameOf(claim)));
  if (stuck.length === 0) return;
  const message = `These claims are Pending, and have no StorageClass: ${namesOf(stuck.map(({ metadata }) => keyOf(metadata)))}`;
  const remedy = 'correct storageClassName, or install the node plugin with its class (docs/how-to/use-volumes.md)';
  exam.note(CHECK, 'warning', message, remedy);
}

/** Lists the volumes that the workload cluster names and the operator may not touch, for the administrator to confirm. */
export async function listVolumesToAdopt(exam: Examination, workload: Workload, credentials: Secret): Promise<void> {
  const named = workload.persistentVolumes.filter(isOfDriver);
  if (named.length > 0) await exam.attempt(CHECK, () => list(exam, named, projectOf(exam, credentials)), 'warning');
}

async function list(exam: Examination, named: PersistentVolume[], project: CloudProject): Promise<void> {
  const cluster = exam.objects.hetznerCluster;
  const ids = named.flatMap((each) => volumeIDOf(each) ?? []);
  const listed = await project.volumes.read(NO_WATCH, ids.map(withID));
  const unlisted = ids.filter((id) => !project.volumes.has(id));
  const volumes = await project.volumes.complete(listed, unlisted.slice(0, MAX_DIRECT_READS));
  const unconfirmed = new Set<string>();
  for (const persistentVolume of named) {
    const { metadata, spec } = persistentVolume;
    const volume = volumes.find(({ id }) => id === volumeIDOf(persistentVolume));
    if (volume && (isVolumeOf(cluster, volume) || mayAdopt(cluster, volume))) continue;
    const claim = spec.claimRef ? ` of claim ${keyOf(spec.claimRef)}` : '';
    // A handle is any text, and must not pass for a line of the report.
    const handle = volumeIDOf(persistentVolume) ?? JSON.stringify(spec.csi?.volumeHandle);
    const subject = `PersistentVolume ${metadata.name}${claim} names volume ${handle}`;
    if (!volume)
      exam.note(
        CHECK,
        'warning',
        `${subject}, which the project does not list`,
        'if Hetzner no longer has the volume, delete the PersistentVolume',
      );
    else if (isOthersVolume(cluster, volume)) {
      const remedy = 'if that cluster no longer uses the volume, remove its labels that start with capi.syself.com/';
      exam.note(CHECK, 'warning', `${subject}, which has another cluster's labels`, remedy);
    } else {
      // The workload cluster can name any volume, so the facts that help to judge it are Hetzner's.
      const server = volume.server && (await project.servers.get(NO_WATCH, volume.server));
      const use = volume.server ? `attached to ${server ? server.name : volume.server}` : 'not attached';
      exam.note(CHECK, 'warning', `${subject}, which is not allowed yet: ${volume.name}, ${volume.size} GB, ${use}`);
      unconfirmed.add(String(volume.id));
    }
  }
  if (unconfirmed.size === 0) return;
  const allowed = new Set([...(cluster.spec.cloudProvider?.volumes?.allowed ?? []), ...unconfirmed]);
  const patch = JSON.stringify({ spec: { cloudProvider: { volumes: { allowed: [...allowed] } } } });
  const { name, namespace } = cluster.metadata;
  const command = `kubectl patch hetznercluster ${name} -n ${namespace} --type merge -p '${patch.replaceAll("'", "'\\''")}'`;
  const message = `The operator can serve the volumes ${namesOf([...unconfirmed])} only with your confirmation`;
  exam.note(CHECK, 'warning', message, `if all of them are this cluster's, run: ${command}`);
}
