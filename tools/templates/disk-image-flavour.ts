import { FLAVOURS } from './flavours.ts';
import type { Manifest } from './parts.ts';

/** What takes the place of Ubuntu, and of kubeadm's configuration for it. */
export interface DiskImageSystem {
  /** Its image is named by the variables PREFIX_IMAGE_URL and PREFIX_IMAGE_SHA256. */
  variablePrefix: string;
  controlPlane(usual: Manifest): Manifest;
  workerConfig(name: string): Manifest;
}

type Reference = { apiGroup?: string; kind?: string; name?: string };

export function imageVariables({ variablePrefix }: DiskImageSystem): { url: string; sha256: string } {
  return { url: `\${${variablePrefix}_IMAGE_URL}`, sha256: `\${${variablePrefix}_IMAGE_SHA256}` };
}

/** The hybrid flavour, with this system on its cloud and its dedicated servers. */
export function diskImageFlavour(system: DiskImageSystem): Manifest[] {
  const diskImage = imageVariables(system);
  const hybrid = structuredClone(FLAVOURS['cluster-template-hybrid'] ?? []);
  const manifests = hybrid.map((usual) => {
    if (usual.kind === 'KubeadmControlPlane') return system.controlPlane(usual);
    if (usual.kind === 'KubeadmConfigTemplate') return system.workerConfig(usual.metadata.name);
    if (usual.kind === 'HCloudMachineTemplate') return withSpec(usual, { imageName: undefined, diskImage });
    return usual.kind === 'HetznerBareMetalMachineTemplate' ? withSpec(usual, { installImage: { diskImage } }) : usual;
  });
  for (const reference of hybrid.flatMap(referencesIn)) {
    const index = hybrid.findIndex(({ kind, metadata }) => kind === reference.kind && metadata.name === reference.name);
    reference.kind = manifests[index]?.kind;
  }
  return manifests;
}

function withSpec(template: Manifest, changes: object): Manifest {
  const { spec } = (template.spec as { template: { spec: object } }).template;
  return { ...template, spec: { template: { spec: { ...spec, ...changes } } } };
}

/** Those to the objects that a system replaces. Every provider of one role has the same API group. */
function referencesIn({ spec }: Manifest): Reference[] {
  const { controlPlaneRef, template } = spec as {
    controlPlaneRef?: Reference;
    template?: { spec: { bootstrap?: { configRef: Reference } } };
  };
  return [controlPlaneRef, template?.spec.bootstrap?.configRef].flatMap((reference) => reference ?? []);
}
