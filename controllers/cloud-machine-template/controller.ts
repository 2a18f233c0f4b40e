import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HCloudMachineTemplate } from '../../api/hcloud-machine-template.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import { chooseFromDaily } from '../../domain/catalogue/choices.ts';
import { deprecationNotice, reportDeprecation, TYPE_CONDITION } from '../../domain/catalogue/deprecation.ts';
import { chooseImage } from '../../domain/catalogue/images.ts';
import { checkFallbackLocations, checkPlacementGroup, checkTemplateTypes } from '../../domain/catalogue/placement.ts';
import { nodeArchitectureOf, wantedTypes } from '../../domain/catalogue/server-types.ts';
import { hetznerClusterOf } from '../../domain/clusters/owners.ts';
import type { Services } from '../../domain/services.ts';
import type { ServerType } from '../../hetzner/cloud/catalogue.ts';
import type { Controller } from '../../operator/controller.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';

export function cloudMachineTemplateController(services: Services): Controller<HCloudMachineTemplate> {
  return {
    name: 'hcloudmachinetemplate',
    resource: HCloudMachineTemplate,
    reads: [Cluster, HetznerCluster],
    conditions: [TYPE_CONDITION],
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
  const wanted = await chooseFromDaily(scope, project.serverTypes, settings.syncPeriodMs, (all) => {
    const types = wantedTypes(all, machine);
    // A faulty fallback stops no machine, so it must not stop the autoscaler either.
    reportCapacity(scope, types);
    checkTemplateTypes(all, machine);
    return types;
  });
  const locations = [...cluster.spec.controlPlaneRegions, ...(machine.fallbackLocations ?? [])];
  reportDeprecation(scope, machine.typeRequirements ? undefined : deprecationNotice(wanted, locations));
  checkFallbackLocations(machine, cluster);
  checkPlacementGroup(machine, cluster);
  const { imageName } = machine;
  if (!imageName) return;
  await chooseFromDaily(scope, project.images, settings.syncPeriodMs, (images) =>
    wanted.map((type) => chooseImage(images, imageName, type)),
  );
}

/** Tells the autoscaler the least that a node would have, whichever type it gets, so that it can scale from zero. */
function reportCapacity({ status }: Scope<HCloudMachineTemplate>, types: ServerType[]): void {
  const least = (key: 'cores' | 'memory'): number => Math.min(...types.map((type) => type[key]));
  const [architecture, ...others] = new Set(types.map(nodeArchitectureOf));
  // Decimal, as in CAPH: a node has a little less than the type's GiB.
  status.capacity = { cpu: String(least('cores')), memory: `${least('memory')}G` };
  status.nodeInfo = { architecture: others.length === 0 ? architecture : undefined, operatingSystem: 'linux' };
}
