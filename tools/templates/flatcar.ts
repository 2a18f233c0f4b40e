import { stringify } from 'yaml';
import { GROUP } from '../../api/kind.ts';
import { MACHINE_VERSION_PLACEHOLDER } from '../../api/names.ts';
import chooseNameServers from './choose-name-servers.sh';
import { type DiskImageSystem, withTemplateSpec } from './disk-image-flavour.ts';
import { type NodeKind, nodeFirewallArguments, nodeFirewallScript } from './firewalls.ts';
import {
  CONTROL_PLANE_ROLLOUT,
  controlPlaneConfig,
  NODE_VARIABLES,
  type NodeSettings,
  PATCHES,
  RESOLV_CONF,
  workerConfig,
} from './kubeadm.ts';
import { CONTROL_PLANE, DELETION, manifest } from './parts.ts';
import prepareFlatcar from './prepare-flatcar.sh';

/** Ignition has no Jinja, so every node looks its address up as a cloud server does under Ubuntu. */
const CLOUD: NodeKind = { servers: 'cloud' };
/** In place of a folder under /usr. */
const VOLUME_PLUGINS = '/opt/libexec/kubernetes/kubelet-plugins/volume/exec/';
export const VOLUME_PLUGINS_FLAG = { name: 'flex-volume-plugin-dir', value: VOLUME_PLUGINS };

const KUBELET_UNIT = `[Unit]
Description=Kubernetes node agent
Wants=containerd.service
After=network-online.target containerd.service
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/opt/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
`;

const NEEDS = 'network-online.target containerd.service';
const UNITS = [
  { name: 'kubelet.service', enabled: true, contents: KUBELET_UNIT },
  {
    name: 'kubeadm.service',
    enabled: true,
    dropins: [{ name: '10-needs.conf', contents: `[Unit]\nWants=${NEEDS}\nAfter=${NEEDS}\n` }],
  },
  // Flatcar would update itself and reboot, with no drain.
  ...['update-engine.service', 'locksmithd.service'].map((name) => ({ name, mask: true })),
];

export const flatcarFiles = (node: NodeKind): object => ({
  format: 'ignition',
  ignition: {
    containerLinuxConfig: {
      strict: true,
      additionalConfig: stringify({ systemd: { units: UNITS } }, { lineWidth: 0 }),
    },
  },
  files: [
    {
      path: `${PATCHES}/kubeletconfiguration+merge.yaml`,
      content: `serverTLSBootstrap: true\nresolvConf: ${RESOLV_CONF}\nvolumePluginDir: ${VOLUME_PLUGINS}\n`,
    },
    { path: '/etc/modules-load.d/kubernetes.conf', content: 'br_netfilter\n' },
    { path: '/opt/bin/prepare-flatcar', permissions: '0755', content: prepareFlatcar },
    { path: '/opt/bin/node-firewall', permissions: '0755', content: nodeFirewallScript(node) },
    { path: '/opt/bin/choose-name-servers', permissions: '0755', content: chooseNameServers },
  ].map((file) => ({ permissions: '0644', ...file })),
});

export const flatcarCommands = (node: NodeKind, { mirrors, access }: NodeSettings): string[] => [
  'export PATH=$PATH:/opt/bin',
  `prepare-flatcar ${MACHINE_VERSION_PLACEHOLDER} '${mirrors.binaries}'`,
  `node-firewall ${nodeFirewallArguments(node, access)}`,
  `choose-name-servers ${RESOLV_CONF}`,
];

const preparation = (node: NodeKind): object => ({
  ...flatcarFiles(node),
  preKubeadmCommands: flatcarCommands(node, NODE_VARIABLES),
});

export const FLATCAR: DiskImageSystem = {
  variablePrefix: 'FLATCAR',
  controlPlane(name) {
    const config = controlPlaneConfig(CLOUD, NODE_VARIABLES) as {
      clusterConfiguration: { controllerManager: { extraArgs: object[] } };
    };
    config.clusterConfiguration.controllerManager.extraArgs.push(VOLUME_PLUGINS_FLAG);
    return manifest(CONTROL_PLANE, 'KubeadmControlPlane', name, {
      replicas: '${CONTROL_PLANE_MACHINE_COUNT}',
      version: '${KUBERNETES_VERSION}',
      rollout: CONTROL_PLANE_ROLLOUT,
      machineTemplate: {
        spec: { infrastructureRef: { apiGroup: GROUP, kind: 'HCloudMachineTemplate', name }, deletion: DELETION },
      },
      kubeadmConfigSpec: { ...config, ...preparation(CLOUD) },
    });
  },
  workerConfig: (name, node) => withTemplateSpec(workerConfig(name, CLOUD, NODE_VARIABLES), preparation(node)),
};
