import { Cluster } from '../../api/cluster-api.ts';
import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HCloudMachineTemplate } from '../../api/hcloud-machine-template.ts';
import { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { finalizersOf } from '../../api/names.ts';
import type { Controller } from '../../operator/controller.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { chooseFromDaily, typeNamed, typesAmong } from '../shared/catalogue.ts';
import { deprecationNotice, reportDeprecation, TYPE_CONDITION } from '../shared/cloud-deprecation.ts';
import { hetznerClusterOf } from '../shared/owners.ts';
import type { Services } from '../shared/services.ts';

export function cloudMachineTemplateController(services: Services): Controller<HCloudMachineTemplate> {
  return {
    name: 'hcloudmachinetemplate',
    resource: HCloudMachineTemplate,
    reads: [Cluster, HetznerCluster],
    conditions: [TYPE_CONDITION],
    // We add none, but early CAPH releases left a machine's finalizer on templates.
    finalizers: finalizersOf(HCloudMachine),
    reconcile: (pass) => reportCapacity(pass, services),
  };
}

/** Tells the autoscaler what a node would be like, so that it can scale from zero. */
async function reportCapacity(pass: Pass<HCloudMachineTemplate>, { accounts, settings }: Services): Promise<void> {
  const { metadata, spec } = pass.object;
  const cluster = hetznerClusterOf(pass);
  if (!cluster) {
    // A class has no token. Each of its clusters gets a copy of the template, which reports.
    if (!metadata.ownerReferences?.some(({ kind }) => kind === 'ClusterClass')) {
      throw new Waiting('WaitingForCluster', 'Waiting for a Cluster to own it');
    }
    pass.status.ownerType = 'ClusterClass';
    return;
  }
  pass.status.ownerType = 'Cluster';
  const project = await accounts.cloud(pass, cluster.spec.hetznerSecretRef);
  const { type: name, fallbackTypes = [] } = spec.template.spec;
  const [type, ...fallbacks] = await chooseFromDaily(
    pass,
    project.serverTypes,
    settings.syncPeriodMs,
    (types) => [typeNamed(types, name, 'spec.template.spec.type'), ...typesAmong(types, fallbackTypes)] as const,
  );
  reportDeprecation(pass, deprecationNotice([type, ...fallbacks], cluster.spec.controlPlaneRegions));
  const { cores, memory, architecture } = type;
  // Decimal, as in CAPH: a node has a little less than the type's GiB.
  pass.status.capacity = { cpu: String(cores), memory: `${memory}G` };
  pass.status.nodeInfo = { architecture: architecture === 'arm' ? 'arm64' : 'amd64', operatingSystem: 'linux' };
}
