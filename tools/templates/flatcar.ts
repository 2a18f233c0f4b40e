import { stringify } from 'yaml';
import chooseNameServers from './choose-name-servers.sh';
import type { DiskImageSystem } from './disk-image-flavour.ts';
import { MIRROR_VARIABLES } from './mirrors.ts';
import { BOOTSTRAP, controlPlaneConfig, type NodeKind, PATCHES, RESOLV_CONF, template, workerConfig } from './parts.ts';
import prepareFlatcar from './prepare-flatcar.sh';

const VERSION = '${KUBERNETES_VERSION}';
/** Ignition has no Jinja, so every node looks its address up as a cloud server does under Ubuntu. */
const NODE: NodeKind = { servers: 'cloud', address: 'private' };
/** In place of a folder under /usr. */
const VOLUME_PLUGINS = '/opt/libexec/kubernetes/kubelet-plugins/volume/exec/';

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
  // Flatcar would reboot into each update, with no drain.
  { name: 'locksmithd.service', mask: true },
];

const PREPARATION = {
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
    { path: '/opt/bin/choose-name-servers', permissions: '0755', content: chooseNameServers },
  ].map((file) => ({ permissions: '0644', ...file })),
  preKubeadmCommands: [
    'export PATH=$PATH:/opt/bin',
    `prepare-flatcar ${VERSION} '${MIRROR_VARIABLES.binaries}'`,
    `choose-name-servers ${RESOLV_CONF}`,
  ],
};

export const FLATCAR: DiskImageSystem = {
  variablePrefix: 'FLATCAR',
  controlPlane(usual) {
    const config = controlPlaneConfig(NODE, VERSION, MIRROR_VARIABLES) as {
      clusterConfiguration: { controllerManager: { extraArgs: object[] } };
    };
    config.clusterConfiguration.controllerManager.extraArgs.push({
      name: 'flex-volume-plugin-dir',
      value: VOLUME_PLUGINS,
    });
    return { ...usual, spec: { ...usual.spec, kubeadmConfigSpec: { ...config, ...PREPARATION } } };
  },
  workerConfig(name) {
    const { spec } = (workerConfig(name, NODE, VERSION, MIRROR_VARIABLES).spec as { template: { spec: object } })
      .template;
    return template(BOOTSTRAP, 'KubeadmConfig', name, { ...spec, ...PREPARATION });
  },
};
