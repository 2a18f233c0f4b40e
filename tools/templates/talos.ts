import { stringify } from 'yaml';
import type { DiskImageSystem } from './disk-image-flavour.ts';
import { INFRASTRUCTURE, manifest, template } from './parts.ts';

/** The cluster's cloud network, which holds the vSwitch's range too. */
const PRIVATE_RANGE = '10.0.0.0/16';

const EVERY_NODE = {
  machine: { kubelet: { extraConfig: { serverTLSBootstrap: true }, nodeIP: { validSubnets: [PRIVATE_RANGE] } } },
  cluster: { externalCloudProvider: { enabled: true } },
};

const CONTROL_PLANE = {
  cluster: {
    etcd: { advertisedSubnets: [PRIVATE_RANGE] },
    // Kubelets have serving certificates from the cluster's own authority, so the API server can check them.
    apiServer: { extraArgs: { 'kubelet-certificate-authority': '/system/secrets/kubernetes/kube-apiserver/ca.crt' } },
    // Talos's own Flannel would send the pods' traffic over the public network.
    network: { cni: { name: 'none' } },
  },
};

/** It sets no host name, so the one on the config drive holds. */
function config(generateType: string, patches: object[]): object {
  return { generateType, talosVersion: '${TALOS_VERSION}', strategicPatches: patches.map((patch) => stringify(patch)) };
}

export const TALOS: DiskImageSystem = {
  variablePrefix: 'TALOS',
  controlPlane(name) {
    return manifest('controlplane.cluster.x-k8s.io/v1alpha3', 'TalosControlPlane', name, {
      replicas: '${CONTROL_PLANE_MACHINE_COUNT}',
      version: '${KUBERNETES_VERSION}',
      infrastructureTemplate: { apiVersion: INFRASTRUCTURE, kind: 'HCloudMachineTemplate', name },
      controlPlaneConfig: { controlplane: config('controlplane', [EVERY_NODE, CONTROL_PLANE]) },
    });
  },
  workerConfig: (name) =>
    template('bootstrap.cluster.x-k8s.io/v1alpha3', 'TalosConfig', name, config('worker', [EVERY_NODE])),
};
