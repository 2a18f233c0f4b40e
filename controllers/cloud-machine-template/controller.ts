import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HCloudMachineTemplate } from '../../api/hcloud-machine-template.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import { chooseFromDaily, typeNamed, typesAmong } from '../../domain/catalogue/choices.ts';
import { deprecationNotice, reportDeprecation, TYPE_CONDITION } from '../../domain/catalogue/deprecation.ts';
import { hetznerClusterOf } from '../../domain/clusters/owners.ts';
import type { Services } from '../../domain/services.ts';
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
    reconcile: (scope) => reportCapacity(scope, services),
  };
}

/** Tells the autoscaler what a node would be like, so that it can scale from zero. */
async function reportCapacity(scope: Scope<HCloudMachineTemplate>, { accounts, settings }: Services): Promise<void> {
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
  const { type: name, fallbackTypes = [] } = spec.template.spec;
  const [type, ...fallbacks] = await chooseFromDaily(
    scope,
    project.serverTypes,
    settings.syncPeriodMs,
    (types) => [typeNamed(types, name, 'spec.template.spec.type'), ...typesAmong(types, fallbackTypes)] as const,
  );
  reportDeprecation(scope, deprecationNotice([type, ...fallbacks], cluster.spec.controlPlaneRegions));
  const { cores, memory, architecture } = type;
  // Decimal, as in CAPH: a node has a little less than the type's GiB.
  scope.status.capacity = { cpu: String(cores), memory: `${memory}G` };
  scope.status.nodeInfo = { architecture: architecture === 'arm' ? 'arm64' : 'amd64', operatingSystem: 'linux' };
}
