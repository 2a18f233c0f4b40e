import { Cluster, ClusterClass } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import { sha256Of } from '../dedicated/disk-images.ts';
import type { Kube, Written } from '../kubernetes/kube.ts';
import { infrastructure } from '../manifests.ts';
import { repeat } from '../repeat.ts';
import type { Sandbox } from '../sandbox.ts';
import { timestamp } from '../timestamp.ts';
import { applyPatches, type ClassPatch, type Role, type Variables } from './class-patches.ts';

// What Cluster API's topology controller does, without the workers' bootstrap data and the health checks: it makes a Cluster's
// HetznerCluster, templates and pools from its ClusterClass.

interface Part {
  templateRef: { apiVersion: string; kind: string; name: string };
}

interface ClassSpec {
  infrastructure: Part;
  controlPlane: Part & { machineInfrastructure: Part };
  workers: {
    machineDeployments: { class: string; infrastructure: Part; rollout?: object; minReadySeconds?: number }[];
  };
  variables: { name: string; schema: { openAPIV3Schema: { default?: unknown } } }[];
  patches: ClassPatch[];
}

type Settings = { name: string; value: unknown }[];

interface Topology {
  classRef: { name: string };
  version: string;
  controlPlane: { replicas: number };
  workers?: {
    machineDeployments: { class: string; name: string; replicas: number; variables?: { overrides: Settings } }[];
  };
  variables: Settings;
}

interface Template extends Written {
  spec: { template: { metadata?: object; spec: { sshSpec?: object } } };
}

function conditionsWith(type: string, problem?: string): object {
  const [status, reason] = problem ? ['False', 'ReconcileFailed'] : ['True', 'ReconcileSucceeded'];
  return { status: { conditions: [{ type, status, reason, message: problem, lastTransitionTime: timestamp() }] } };
}

function variablesOf(spec: ClassSpec, settings: Settings): Variables {
  const variables = Object.fromEntries(
    spec.variables.map(({ name, schema }) => [name, schema.openAPIV3Schema.default]),
  );
  for (const { name, value } of settings) {
    if (!(name in variables)) throw new Error(`The ClusterClass has no variable ${name}`);
    variables[name] = value;
  }
  return variables;
}

async function generate(kube: Kube, { metadata }: Cluster, topology: Topology, sshPort: number): Promise<void> {
  const { name, uid } = metadata;
  const { version, controlPlane, workers } = topology;
  const classSpec = (await kube.get(ClusterClass, topology.classRef.name)).spec as ClassSpec;
  const labels = { [CLUSTER_NAME_LABEL]: name };
  const ownerReferences = [{ apiVersion: Cluster.apiVersion, kind: Cluster.kind, name, uid }];

  const fill = async (
    { templateRef: { apiVersion, kind, name } }: Part,
    role: Role,
    overrides: Settings = [],
  ): Promise<Template> => {
    const templates = { apiVersion, kind, plural: `${kind.toLowerCase()}s` };
    const template = (await kube.get(templates, name)) as unknown as Template;
    const variables = variablesOf(classSpec, [...topology.variables, ...overrides]);
    await applyPatches(template, role, classSpec.patches, variables);
    // A simulated server has no port 22.
    Object.assign(template.spec.template.spec.sshSpec ?? {}, { portAfterInstallImage: sshPort });
    return template;
  };
  /** A template cannot change, so other content gets another name. */
  const store = async (pool: string, { kind, spec }: Template): Promise<object> => {
    const templateName = `${pool}-${sha256Of(Buffer.from(JSON.stringify(spec))).slice(0, 5)}`;
    await kube.apply(infrastructure(kind, templateName, spec, { labels, ownerReferences }));
    return { infrastructureRef: { kind, name: templateName } };
  };

  const { template } = (await fill(classSpec.infrastructure, 'infrastructureCluster')).spec;
  const controlPlaneName = `${name}-control-plane`;
  const machines = await store(
    controlPlaneName,
    await fill(classSpec.controlPlane.machineInfrastructure, 'controlPlane'),
  );
  const kubeadm = (await fill(classSpec.controlPlane, 'controlPlane')).spec.template.spec;
  const objects: Written[] = [
    infrastructure('HetznerCluster', name, template.spec, { ...template.metadata, labels }),
    {
      apiVersion: 'controlplane.cluster.x-k8s.io/v1beta2',
      kind: 'KubeadmControlPlane',
      metadata: { name: controlPlaneName, labels },
      spec: { ...kubeadm, version, replicas: controlPlane.replicas, machineTemplate: { spec: machines } },
    },
  ];
  for (const pool of workers?.machineDeployments ?? []) {
    const part = classSpec.workers.machineDeployments.find((each) => each.class === pool.class);
    if (!part) throw new Error(`The ClusterClass has no workers of the class ${pool.class}`);
    const poolName = `${name}-${pool.name}`;
    const reference = await store(poolName, await fill(part.infrastructure, pool.class, pool.variables?.overrides));
    objects.push({
      apiVersion: Cluster.apiVersion,
      kind: 'MachineDeployment',
      metadata: { name: poolName, labels },
      spec: {
        clusterName: name,
        replicas: pool.replicas,
        rollout: part.rollout,
        template: { spec: { version, minReadySeconds: part.minReadySeconds, ...reference } },
      },
    });
  }
  await kube.apply(objects);
  const infrastructureRef = { apiGroup: HCloudMachine.apiVersion.split('/')[0], kind: 'HetznerCluster', name };
  await kube.patch(Cluster, name, {
    spec: { infrastructureRef, controlPlaneRef: { kind: 'KubeadmControlPlane', name: controlPlaneName } },
  });
}

export function followTopologies(sandbox: Sandbox): void {
  const { admin } = sandbox.management;
  /** By the Cluster's UID. */
  const generated = new Map<string, string>();
  repeat(sandbox, 'topologies', async () => {
    for (const { metadata, status } of await admin.client.list(ClusterClass)) {
      if (!status) await admin.client.patch(ClusterClass, metadata, conditionsWith('VariablesReady'), 'status');
    }
    for (const cluster of await admin.client.list(Cluster)) {
      const { metadata, spec } = cluster;
      const { topology } = spec as { topology?: Topology };
      const wanted = JSON.stringify(topology);
      if (!topology || metadata.deletionTimestamp || generated.get(metadata.uid) === wanted) continue;
      const kube = Object.assign(admin.in(metadata.namespace), { keepsManagedFields: true });
      const problem = await generate(kube, cluster, topology, sandbox.surroundings.sshPort).then(
        () => void generated.set(metadata.uid, wanted),
        (error: Error) => error.message,
      );
      await kube.patch(Cluster, metadata.name, conditionsWith('TopologyReconciled', problem), 'status');
    }
  });
}
