import { type Cluster, type ContractReference, MachineDeployment } from '../../api/cluster-api.ts';
import { HCloudMachineTemplate } from '../../api/hcloud-machine-template.ts';
import type { HCloudRemediation } from '../../api/hcloud-remediation.ts';
import { HCloudRemediationTemplate } from '../../api/hcloud-remediation-template.ts';
import { HetznerBareMetalMachineTemplate } from '../../api/hetzner-bare-metal-machine-template.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { MACHINE_VERSION_PLACEHOLDER } from '../../api/names.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import {
  type KubeadmConfigSpec,
  KubeadmConfigTemplate,
  KubeadmControlPlane,
  MachineHealthCheck,
} from './cluster-api.ts';

// Where a cluster's manifests fall short of the present templates. docs/reference/hardening.md has the same list.

export const MANIFEST_KINDS: Resource[] = [
  KubeadmControlPlane,
  KubeadmConfigTemplate,
  MachineDeployment,
  MachineHealthCheck,
  HetznerBareMetalMachineTemplate,
  HCloudRemediationTemplate,
];

export interface Weakness {
  finding: string;
  remedy: string;
  /** The objects that have it. */
  objects: KubeObject[];
}

/** A MachineDeployment, or the control plane. */
interface Pool {
  object: KubeObject;
  machineTemplate?: ContractReference;
  /** Undefined for another bootstrap provider than kubeadm. */
  config?: KubeadmConfigSpec;
}

/** Cluster API writes the version into such an object's commands at each upgrade. */
const TOPOLOGY_LABEL = 'topology.cluster.x-k8s.io/owned';
const KUBERNETES_VERSION = /(?<![\d.])1\.\d\d\.\d+\b/;

/** One cluster's objects among those of its namespace. */
class Manifests {
  readonly controlPlanes: KubeadmControlPlane[];
  readonly deployments: MachineDeployment[];
  readonly healthChecks: MachineHealthCheck[];
  readonly pools: Pool[];
  readonly #all: KubeObject[];

  constructor({ metadata, spec }: Cluster, all: KubeObject[]) {
    this.#all = all;
    const isMember = (object: { spec: { clusterName?: string } }): boolean => object.spec.clusterName === metadata.name;
    this.controlPlanes = this.named(KubeadmControlPlane, spec?.controlPlaneRef);
    this.deployments = this.#list(MachineDeployment).filter(isMember);
    this.healthChecks = this.#list(MachineHealthCheck).filter(isMember);
    this.pools = [
      ...this.controlPlanes.map((object) => ({
        object,
        machineTemplate: object.spec.machineTemplate?.spec?.infrastructureRef,
        config: object.spec.kubeadmConfigSpec,
      })),
      ...this.deployments.map((object) => {
        const { infrastructureRef, bootstrap } = object.spec.template?.spec ?? {};
        const [config] = this.named(KubeadmConfigTemplate, bootstrap?.configRef);
        return { object, machineTemplate: infrastructureRef, config: config?.spec.template?.spec };
      }),
    ];
  }

  #list<T extends KubeObject>({ kind }: Resource<T>): T[] {
    return this.#all.filter((object): object is T => object.kind === kind);
  }

  named<T extends KubeObject>(resource: Resource<T>, reference?: { kind: string; name: string }): T[] {
    return this.#list(resource).filter(
      ({ kind, metadata }) => kind === reference?.kind && metadata.name === reference.name,
    );
  }

  poolsOn({ kind }: Resource): Pool[] {
    return this.pools.filter(({ machineTemplate }) => machineTemplate?.kind === kind);
  }
}

const objectsOf = (pools: Pool[]): KubeObject[] => pools.map(({ object }) => object);
const commandsOf = ({ config }: Pool): string => config?.preKubeadmCommands?.join('\n') ?? '';
const lacksNodeFirewall = (pool: Pool): boolean => pool.config !== undefined && !/node-firewall/.test(commandsOf(pool));

function inExposure(hetznerCluster: HetznerCluster, manifests: Manifests): Weakness[] {
  const { hcloudNetwork, vSwitch, hcloudFirewalls = [] } = hetznerCluster.spec;
  const cloud = manifests.poolsOn(HCloudMachineTemplate);
  const dedicated = manifests.poolsOn(HetznerBareMetalMachineTemplate);
  const hasFirewall = ({ object }: Pool): boolean => {
    const role = object.kind === KubeadmControlPlane.kind ? 'ControlPlane' : 'Workers';
    return hcloudFirewalls.some(({ appliesTo }) => ['All', role].includes(appliesTo));
  };
  return [
    {
      finding: 'Nodes talk over public addresses',
      remedy: 'move the workloads to a new cluster',
      objects: objectsOf([...(hcloudNetwork?.enabled ? [] : cloud), ...(vSwitch ? [] : dedicated)]),
    },
    {
      finding: 'Cloud servers have no firewall',
      remedy: "give Services private targets, and then copy the template's hcloudFirewalls",
      objects: objectsOf(cloud.filter((pool) => !hasFirewall(pool))),
    },
    {
      finding: 'Dedicated servers have no firewall',
      remedy: "copy the template's file and command node-firewall, unless they talk over public addresses",
      objects: objectsOf(dedicated.filter(lacksNodeFirewall)),
    },
    {
      finding: 'Pods reach the metadata service',
      remedy: "copy the template's file and command node-firewall",
      objects: objectsOf(cloud.filter(lacksNodeFirewall)),
    },
  ];
}

function inRollouts(hetznerCluster: HetznerCluster, manifests: Manifests): Weakness[] {
  const { controlPlaneLoadBalancer, controlPlaneFailoverIP } = hetznerCluster.spec;
  const { enabled = !controlPlaneFailoverIP, healthCheck } = controlPlaneLoadBalancer ?? {};
  const hasDelay = ({ spec }: KubeadmControlPlane): boolean | undefined =>
    spec.kubeadmConfigSpec?.clusterConfiguration?.apiServer?.extraArgs?.some(
      ({ name }) => name === 'shutdown-delay-duration',
    );
  const hasFixedVersion = (pool: Pool): boolean =>
    KUBERNETES_VERSION.test(commandsOf(pool)) && pool.object.metadata.labels?.[TOPOLOGY_LABEL] === undefined;
  return [
    {
      finding: 'The version is written into a command',
      remedy: `put ${MACHINE_VERSION_PLACEHOLDER} in its place, at your next upgrade`,
      objects: objectsOf(manifests.pools.filter(hasFixedVersion)),
    },
    {
      finding: "The load balancer only checks that the API server's port is open",
      remedy: "copy the template's controlPlaneLoadBalancer.healthCheck",
      objects: enabled && (healthCheck?.protocol ?? 'tcp') === 'tcp' ? [hetznerCluster] : [],
    },
    {
      finding: 'API servers stop with no delay',
      remedy: "copy the template's apiServer.extraArgs",
      objects: manifests.controlPlanes.filter((controlPlane) => !hasDelay(controlPlane)),
    },
    {
      finding: 'A pool drains a node as soon as its successor is Ready',
      remedy: 'set spec.template.spec.minReadySeconds to 60',
      objects: manifests.deployments.filter(({ spec }) => !spec.template?.spec?.minReadySeconds),
    },
    {
      finding: 'A dedicated pool does not keep its hosts',
      remedy: 'give it a machine template with reuseHost',
      objects: manifests.deployments
        .flatMap(({ spec }) => manifests.named(HetznerBareMetalMachineTemplate, spec.template?.spec?.infrastructureRef))
        .filter(({ spec }) => !spec.template.spec.reuseHost),
    },
  ];
}

function inRemediation(manifests: Manifests): Weakness[] {
  const { healthChecks, deployments } = manifests;
  return [
    {
      finding: 'Nothing limits remediation',
      remedy: "copy the template's spec.remediation.triggerIf and spec.remediation.maxInFlight",
      objects: [
        ...healthChecks.filter(({ spec }) => !spec.remediation?.triggerIf),
        ...deployments.filter(({ spec }) => healthChecks.length > 0 && spec.remediation?.maxInFlight === undefined),
      ],
    },
    {
      finding: 'A hung cloud server is replaced with no reset',
      remedy: 'set retryLimit to 2',
      objects: healthChecks
        .flatMap(({ spec }) => manifests.named(HCloudRemediationTemplate, spec.remediation?.templateRef))
        .filter(({ spec }) => ((spec.template.spec as HCloudRemediation['spec']).strategy?.retryLimit ?? 0) < 2),
    },
  ];
}

/** `objects` are the namespace's, of `MANIFEST_KINDS`. */
export function weaknessesOf(cluster: Cluster, hetznerCluster: HetznerCluster, objects: KubeObject[]): Weakness[] {
  const manifests = new Manifests(cluster, objects);
  return [
    ...inExposure(hetznerCluster, manifests),
    ...inRollouts(hetznerCluster, manifests),
    ...inRemediation(manifests),
  ].filter((weakness) => weakness.objects.length > 0);
}
