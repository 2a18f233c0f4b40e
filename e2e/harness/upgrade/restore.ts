import { Secret } from '../../../operator/objects.ts';
import type { Stored } from '../cloud/store.ts';
import { cloudMachine } from '../manifests.ts';
import type { Tenant } from '../tenant.ts';
import { lossesBetween } from './losses.ts';
import { CLOUD_KINDS, RESOURCES, type StoredObject, type StoredState, titleOf } from './stored.ts';

/** The servers are only listed: none of them answers. */
export function restoreHetzner({ cloud, robot }: Tenant, state: StoredState): void {
  const copy = structuredClone(state);
  for (const kind of CLOUD_KINDS) {
    const all: Map<number, Stored> = cloud[kind].all;
    for (const resource of copy.cloud[kind]) all.set(resource.id, resource);
  }
  for (const server of copy.servers) robot.servers.set(server.number, server);
  for (const vSwitch of copy.vSwitches) robot.vSwitches.add({ ...vSwitch, members: new Map(vSwitch.members) });
}

/** Stores the objects under new UIDs. Resolves to whatever the API server has pruned or changed. */
export async function restoreObjects({ kube }: Tenant, objects: StoredObject[]): Promise<string[]> {
  const uids = new Map<string, string>();
  const withNewUids = (object: StoredObject): StoredObject =>
    JSON.parse(JSON.stringify(object), (_key, value) => uids.get(value) ?? value);
  const losses: string[] = [];
  for (const resource of RESOURCES) {
    for (const object of objects.filter(({ kind }) => kind === resource.kind)) {
      const { name, uid } = object.metadata;
      if (resource === Secret) {
        // The tenant has the credentials, and the rest is bootstrap data.
        const machine = /^(.+)-bootstrap$/.exec(name)?.[1];
        if (machine) await kube.apply(cloudMachine(machine).filter(({ kind }) => kind === Secret.kind));
        const secret = await kube.find(Secret, name);
        if (!secret) continue;
        uids.set(uid, secret.metadata.uid);
        await kube.patch(Secret, name, withNewUids(object));
        continue;
      }
      const { metadata, spec, status } = withNewUids(object);
      const wanted = { metadata: { ...metadata, uid: undefined, deletionTimestamp: undefined }, spec };
      let stored = await kube.client.create(resource, {
        ...wanted,
        metadata: { ...wanted.metadata, namespace: kube.namespace },
      });
      uids.set(uid, stored.metadata.uid);
      if (status) stored = await kube.patch(resource, name, { status }, 'status');
      losses.push(...lossesBetween({ ...wanted, status }, stored, titleOf(object)));
    }
  }
  // Last, since a Machine would go at once without what it owns.
  for (const { kind, metadata } of objects.filter((object) => object.metadata.deletionTimestamp)) {
    for (const resource of RESOURCES.filter((it) => it.kind === kind)) await kube.delete(resource, metadata.name);
  }
  return losses;
}
