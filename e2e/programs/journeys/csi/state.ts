import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeObject } from '../../../../operator/objects.ts';
import type { VolumeFixture } from '../../../harness/fixtures/volumes.ts';
import { Claim, PersistentVolume, VolumeAttachment } from '../../../harness/kubernetes/storage.ts';
import { until } from '../../../harness/until.ts';
import { differences, flatten, type State } from '../hccm/state.ts';

// What has been made of a claim, in a form that can be compared.

/** A new value in each object, whoever has written it. */
const VOLATILE = /^(managedFields|resourceVersion|created|creationTimestamp|last\w+Time)$/;
const QUIET_MS = 2000;

/** The claim, its PersistentVolume, its VolumeAttachments and its volume at Hetzner, or what is left of them. */
async function read({ workload, tenant }: VolumeFixture, { metadata: { name, uid } }: KubeObject): Promise<State> {
  const volumeName = `pvc-${uid}`;
  const [claim, persistentVolume, allAttachments] = await Promise.all([
    workload.find(Claim, name),
    workload.find(PersistentVolume, volumeName),
    workload.client.list(VolumeAttachment),
  ]);
  const attachments = allAttachments.filter(({ spec }) => spec.source.persistentVolumeName === volumeName);
  const volume = tenant.cloud.volumes.named(volumeName);
  let text = JSON.stringify({ claim, persistentVolume, attachments, volume }, (key, value) => {
    if (key === 'finalizers') return value.toSorted();
    return VOLATILE.test(key) ? undefined : value;
  });
  const unique = {
    'the UID of the claim': [uid],
    'the UID of the PersistentVolume': [persistentVolume?.metadata.uid],
    'the attachment': attachments.flatMap(({ metadata }) => [metadata.name, metadata.uid]),
  };
  for (const [words, values] of Object.entries(unique))
    for (const value of values) if (value) text = text.replaceAll(value, words);
  // As a number too.
  if (volume) text = text.replaceAll(String(volume.id), '1');
  return new Map(Object.entries(JSON.parse(text)).flatMap(([path, value]) => flatten(value, path)));
}

/** Once nothing has changed for a while. */
export function settledStateOf(fixture: VolumeFixture, claim: KubeObject): Promise<State> {
  return until(`claim ${claim.metadata.name} to settle`, async () => {
    const before = await read(fixture, claim);
    await sleep(QUIET_MS);
    return differences(before, await read(fixture, claim)).length === 0 && before;
  });
}
