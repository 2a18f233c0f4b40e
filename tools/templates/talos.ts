import { stringify } from 'yaml';
import type { DiskImageSystem } from './disk-image-flavour.ts';
import { ACCESS_VARIABLES, cloudFirewall } from './firewalls.ts';
import { API_SERVER_SHUTDOWN, INFRASTRUCTURE, listOf, manifest, NETWORK_RANGE, POD_RANGE, template } from './parts.ts';

/** A CNI may give the node an address of the pods' range, which lies in the network too. */
const NODE_SUBNETS = [NETWORK_RANGE, `!${POD_RANGE}`];

/** The metadata service stays open, since the CSI node plugin needs it and a server with a disk image has no user data. */
const EVERY_NODE = {
  machine: {
    kubelet: { extraConfig: { serverTLSBootstrap: true }, nodeIP: { validSubnets: NODE_SUBNETS } },
  },
  cluster: { externalCloudProvider: { enabled: true } },
};

const CONTROL_PLANE = {
  cluster: {
    etcd: { advertisedSubnets: NODE_SUBNETS },
    apiServer: {
      extraArgs: {
        // Kubelets have serving certificates from the cluster's own authority, so the API server can check them.
        'kubelet-certificate-authority': '/system/secrets/kubernetes/kube-apiserver/ca.crt',
        // As under kubeadm. The load balancer has no credential for /readyz.
        'anonymous-auth': 'true',
        ...API_SERVER_SHUTDOWN,
      },
    },
    // Talos's own Flannel would send the pods' traffic over the public network.
    network: { cni: { name: 'none' } },
  },
};

/** For a dedicated worker, which the operator does not need to reach: its Node shows that it has booted. */
const INGRESS_FIREWALL = [
  { apiVersion: 'v1alpha1', kind: 'NetworkDefaultActionConfig', ingress: 'block' },
  ...['tcp', 'udp'].map((protocol) => ({
    apiVersion: 'v1alpha1',
    kind: 'NetworkRuleConfig',
    name: `cluster-${protocol}`,
    portSelector: { ports: ['1-65535'], protocol },
    ingress: [{ subnet: NETWORK_RANGE }, { subnet: POD_RANGE }],
  })),
];

/** It sets no host name, so the one on the config drive holds. */
function config(generateType: string, patches: object[]): object {
  const strategicPatches = patches.map((patch) => stringify(patch, { aliasDuplicateObjects: false, lineWidth: 0 }));
  // The configuration's format, which later images read too. That of 1.14 has other places for these settings.
  return { generateType, talosVersion: '${TALOS_VERSION:=v1.12}', strategicPatches };
}

export const TALOS: DiskImageSystem = {
  variablePrefix: 'TALOS',
  // Talos's control plane provider starts etcd through this API.
  firewalls: [cloudFirewall('talos-api', 'ControlPlane', 50_000, listOf(ACCESS_VARIABLES.operator))],
  controlPlane(name) {
    return manifest('controlplane.cluster.x-k8s.io/v1alpha3', 'TalosControlPlane', name, {
      replicas: '${CONTROL_PLANE_MACHINE_COUNT}',
      version: '${KUBERNETES_VERSION}',
      infrastructureTemplate: { apiVersion: INFRASTRUCTURE, kind: 'HCloudMachineTemplate', name },
      controlPlaneConfig: { controlplane: config('controlplane', [EVERY_NODE, CONTROL_PLANE]) },
    });
  },
  workerConfig(name, { servers }) {
    const patches = [EVERY_NODE, ...(servers === 'dedicated' ? INGRESS_FIREWALL : [])];
    return template('bootstrap.cluster.x-k8s.io/v1alpha3', 'TalosConfig', name, config('worker', patches));
  },
};
