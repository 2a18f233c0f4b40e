import type { Access, NodeKind } from '../firewalls.ts';
import {
  CONTROL_PLANE_ROLLOUT,
  controlPlaneConfig,
  type NodeSettings,
  preKubeadmCommands,
  workerConfig,
} from '../kubeadm.ts';
import type { Mirrors } from '../mirrors.ts';
import { CONTROL_PLANE, type Manifest, postInstallScript, remediation, template } from '../parts.ts';
import { PATCHED, rendered } from './patches.ts';

// The templates of a class's nodes, and the values that its variables give them.

/** The templates of a control plane, or of a class of workers. */
export type NodeTemplates = Record<'machine' | 'config' | 'reboot', Manifest> & Pick<NodeKind, 'servers'>;

const PATCHED_SETTINGS: NodeSettings = {
  mirrors: { ubuntu: PATCHED, binaries: PATCHED, images: PATCHED },
  access: { metadataIP: PATCHED, operator: PATCHED, ssh: PATCHED, publicPorts: PATCHED },
  nameServers: PATCHED,
};

export function controlPlaneTemplate(name: string, node: NodeKind): Manifest {
  return template(CONTROL_PLANE, 'KubeadmControlPlane', name, {
    rollout: CONTROL_PLANE_ROLLOUT,
    kubeadmConfigSpec: controlPlaneConfig(node, PATCHED_SETTINGS),
  });
}

export function workerTemplates(node: NodeKind, machine: Manifest): NodeTemplates {
  const { name } = machine.metadata;
  return {
    servers: node.servers,
    machine,
    config: workerConfig(name, node, PATCHED_SETTINGS),
    reboot: remediation(name, node),
  };
}

const MIRRORS: Mirrors = {
  ubuntu: '{{ .ubuntuMirror }}',
  binaries: '{{ .binaryMirror }}',
  images: '{{ .imageRepository }}',
};
/** With backquotes, which JSON leaves as they are. */
const joined = (name: string): string => `{{ join \`,\` .${name} }}`;
const ACCESS: Access = {
  metadataIP: '{{ .metadataServiceIP }}',
  operator: joined('operatorSourceRanges'),
  ssh: joined('sshSourceRanges'),
  publicPorts: joined('publicPorts'),
};

export const VARIABLE_SETTINGS: NodeSettings = { mirrors: MIRRORS, access: ACCESS, nameServers: joined('nameServers') };

export const installing = (node: NodeKind): object =>
  rendered(JSON.stringify(preKubeadmCommands(node, VARIABLE_SETTINGS)));

export const POST_INSTALL_SCRIPT = rendered(JSON.stringify(postInstallScript(MIRRORS.ubuntu)));
