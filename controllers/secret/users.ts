import { Cluster } from '../../api/cluster-api.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { defineIndex, EVERYTHING } from '../../operator/indexes.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { BaseScope } from '../../operator/scope.ts';

export const USER_KINDS: Resource[] = [HetznerCluster, HetznerBareMetalMachine, HetznerBareMetalHost];

/** The Secrets that an object's clean-up may need. */
function secretsOf(object: KubeObject): (string | undefined)[] {
  if (object.kind === HetznerCluster.kind) {
    const { hetznerSecretRef, sshKeys, workloadSecretRef } = (object as HetznerCluster).spec;
    return [hetznerSecretRef.name, sshKeys.robotRescueSecretRef?.name, workloadSecretRef?.name];
  }
  if (object.kind === HetznerBareMetalMachine.kind) {
    return [(object as HetznerBareMetalMachine).spec.sshSpec?.secretRef.name];
  }
  const { consumerRef, status } = (object as HetznerBareMetalHost).spec;
  return consumerRef || status?.provisioningState ? [status?.sshSpec?.secretRef.name] : [];
}

const bySecret = defineIndex(secretsOf);

/** The objects that refer to the reconcile's Secret, whichever operator works on them. */
export function usersOf(scope: BaseScope): KubeObject[] {
  return USER_KINDS.flatMap((kind) => scope.list(kind, bySecret(scope.object.metadata.name)));
}

/** Asks the API server: a cache may lack a user that another operator has just protected the Secret for. */
export async function isSurelyUnused({ object, runtime }: BaseScope): Promise<boolean> {
  const { namespace } = object.metadata;
  const lists = await Promise.all(USER_KINDS.map((kind) => runtime.store.client.list(kind, { namespace })));
  return !lists.flat().some((user) => secretsOf(user).includes(object.metadata.name));
}

/** A paused Cluster without its HetznerCluster is partway through `clusterctl move`, and may yet need any Secret. */
export function clustersInMidMove(scope: BaseScope): Cluster[] {
  return scope
    .list(
      Cluster,
      EVERYTHING,
      ({ spec }) => spec?.paused === true && spec.infrastructureRef?.kind === HetznerCluster.kind,
    )
    .filter(({ spec }) => !scope.get(HetznerCluster, spec?.infrastructureRef?.name ?? ''));
}
