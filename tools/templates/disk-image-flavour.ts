import { autoscalerAnnotations } from './autoscaling.ts';
import { ACCESS_VARIABLES, cloudFirewall, type NodeKind } from './firewalls.ts';
import { FLAVOURS } from './flavours.ts';
import { contractRef, listOf, type Manifest } from './parts.ts';

/** What takes the place of Ubuntu, and of kubeadm's configuration for it. */
export interface DiskImageSystem {
  /** Its image is named by the variables PREFIX_IMAGE_URL and PREFIX_IMAGE_SHA256. */
  variablePrefix: string;
  /** Further cloud firewalls. */
  firewalls?: object[];
  /** Its machine template has the same name. */
  controlPlane(name: string): Manifest;
  workerConfig(name: string, node: NodeKind): Manifest;
}

/** The operator writes the image over SSH, which is open only until then. */
export const rescueFirewall = (operator: string | string[]): object => cloudFirewall('rescue', 'Rescue', 22, operator);

export function imageVariables({ variablePrefix }: DiskImageSystem): { url: string; sha256: string } {
  return { url: `\${${variablePrefix}_IMAGE_URL}`, sha256: `\${${variablePrefix}_IMAGE_SHA256}` };
}

/** The hybrid flavour, with this system on its cloud and its dedicated servers. */
export function diskImageFlavour(system: DiskImageSystem): Manifest[] {
  const diskImage = imageVariables(system);
  return (FLAVOURS['cluster-template-hybrid'] ?? []).map((usual) => {
    const { name } = usual.metadata;
    const node: NodeKind = { servers: name.endsWith('-dedicated') ? 'dedicated' : 'cloud' };
    switch (usual.kind) {
      case 'HetznerCluster': {
        const { hcloudFirewalls } = usual.spec as { hcloudFirewalls: object[] };
        const all = [
          ...hcloudFirewalls,
          rescueFirewall(listOf(ACCESS_VARIABLES.operator)),
          ...(system.firewalls ?? []),
        ];
        return { ...usual, spec: { ...usual.spec, hcloudFirewalls: all } };
      }
      case 'Cluster':
        return {
          ...usual,
          spec: { ...usual.spec, controlPlaneRef: contractRef(system.controlPlane(`${name}-control-plane`)) },
        };
      case 'KubeadmControlPlane':
        return system.controlPlane(name);
      case 'MachineDeployment':
        return withTemplateSpec(
          { ...usual, metadata: { name, annotations: autoscalerAnnotations(node.servers, true) } },
          { bootstrap: { configRef: contractRef(system.workerConfig(name, node)) } },
        );
      case 'KubeadmConfigTemplate':
        return system.workerConfig(name, node);
      case 'HCloudMachineTemplate':
        return withTemplateSpec(usual, { imageName: undefined, diskImage });
      case 'HetznerBareMetalMachineTemplate':
        return withTemplateSpec(usual, { installImage: { diskImage } });
      default:
        return usual;
    }
  });
}

export function withTemplateSpec(manifest: Manifest, changes: object): Manifest {
  const { template } = manifest.spec as { template: { spec: object } };
  return { ...manifest, spec: { ...manifest.spec, template: { ...template, spec: { ...template.spec, ...changes } } } };
}
