import { Cluster, MachineDeployment } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HCloudMachineTemplate } from '../../api/hcloud-machine-template.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import { chooseFromDaily, chooseSshKeys } from '../../domain/catalogue/choices.ts';
import { deprecationNotice, reportDeprecation, TYPE_CONDITION } from '../../domain/catalogue/deprecation.ts';
import { checkTemplateImage } from '../../domain/catalogue/images.ts';
import {
  checkFallbackLocations,
  checkPlacementGroup,
  checkTemplateTypes,
  offersOf,
} from '../../domain/catalogue/placement.ts';
import { nodeArchitectureOf, wantedTypes } from '../../domain/catalogue/server-types.ts';
import { allocatableMemory, CAPACITY_CONDITION, poolsUsing, reportCapacity } from '../../domain/clusters/capacity.ts';
import { hetznerClusterOf } from '../../domain/clusters/owners.ts';
import type { Services } from '../../domain/services.ts';
import type { ServerType } from '../../hetzner/cloud/catalogue.ts';
import type { Controller } from '../../operator/controller.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';

/** Of a type's disk, after the boot partitions, the file system and the tenth that the kubelet keeps free. */
const ALLOCATABLE_DISK_SHARE = 0.8;

export function cloudMachineTemplateController(services: Services): Controller<HCloudMachineTemplate> {
  return {
    name: 'hcloudmachinetemplate',
    resource: HCloudMachineTemplate,
    reads: [Cluster, HetznerCluster, HCloudMachine, MachineDeployment],
    conditions: [TYPE_CONDITION, CAPACITY_CONDITION],
    // We add none, but early CAPH releases left a machine's finalizer on templates.
    finalizers: finalizersOf(HCloudMachine),
    reconcile: (scope) => reconcile(scope, services),
  };
}

async function reconcile(scope: Scope<HCloudMachineTemplate>, { accounts, settings }: Services): Promise<void> {
  const { metadata, spec } = scope.object;
  const cluster = hetznerClusterOf(scope);
  if (!cluster) {
    // A ClusterClass has no Cloud token. Each of its clusters gets a copy of the template, which reports the capacity.
    if (!metadata.ownerReferences?.some(({ kind }) => kind === 'ClusterClass')) {
      throw new Waiting('WaitingForCluster', 'Waiting for a Cluster to own it');
    }
    scope.status.ownerType = 'ClusterClass';
    return;
  }
  scope.status.ownerType = 'Cluster';
  const project = await accounts.cloud(scope, cluster.spec.hetznerSecretRef);
  const machine = spec.template.spec;
  const locations = locationsOf(scope, cluster);
  const wanted = await chooseFromDaily(scope, project.serverTypes, settings.syncPeriodMs, (all) => {
    const types = wantedTypes(all, machine);
    // A faulty fallback stops no machine, so it must not stop the autoscaler either.
    describeNodes(scope, types);
    checkTemplateTypes(all, machine);
    if (locations.length > 0) offersOf(types, machine, locations, scope.clock);
    return types;
  });
  reportDeprecation(scope, machine.typeRequirements ? undefined : deprecationNotice(wanted, locations));
  checkFallbackLocations(machine, cluster);
  checkPlacementGroup(machine, cluster);
  const { imageName, sshKeys = [] } = machine;
  if (sshKeys.length > 0)
    await chooseFromDaily(scope, project.sshKeys, settings.syncPeriodMs, (stored) => chooseSshKeys(stored, sshKeys));
  if (!imageName) return;
  await chooseFromDaily(scope, project.images, settings.syncPeriodMs, (images) =>
    checkTemplateImage(images, imageName, wanted),
  );
}

/** Wherever a machine of this template may go. */
function locationsOf(scope: Scope<HCloudMachineTemplate>, { spec }: HetznerCluster): string[] {
  const usual = [...spec.controlPlaneRegions, ...(scope.object.spec.template.spec.fallbackLocations ?? [])];
  const ofPools = poolsUsing(scope).flatMap(
    (pool) => pool.spec?.template?.spec?.failureDomain?.trim().toLowerCase() || usual,
  );
  return [...new Set(ofPools.length > 0 ? ofPools : usual)];
}

/** Tells the autoscaler the least that a node would have, whichever type it gets, so that it can scale from zero. */
function describeNodes(scope: Scope<HCloudMachineTemplate>, types: ServerType[]): void {
  const least = (key: 'cores' | 'memory' | 'disk'): number => Math.min(...types.map((type) => type[key]));
  const [architecture, ...others] = new Set(types.map(nodeArchitectureOf));
  reportCapacity(scope, HCloudMachine, {
    cpu: String(least('cores')),
    // The kernel leaves about as many GB as the type has GiB.
    memory: allocatableMemory((least('memory') * 1e9) / 2 ** 20),
    'ephemeral-storage': `${Math.floor(least('disk') * ALLOCATABLE_DISK_SHARE)}G`,
  });
  scope.status.nodeInfo = { architecture: others.length === 0 ? architecture : undefined, operatingSystem: 'linux' };
}
