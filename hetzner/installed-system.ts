import { FAILOVER_UNIT, type FailoverAddress, type File, failoverSetup } from './failover-unit.ts';
import { runOn, type Sections, type Shell, scriptFile, withDiskPrelude } from './host-shell.ts';
import { MARKER_PATH, type NodeMarker } from './node-marker.ts';
import cleanUp from './scripts/clean-up.sh';
import firstBoot from './scripts/first-boot.sh';
import install from './scripts/install.sh';
import postInstall from './scripts/post-install.sh';
import postMount from './scripts/post-mount.sh';
import vlanScript from './scripts/vlan.sh';
import type { Script } from './ssh.ts';
import { sha256Fingerprint } from './ssh-keys.ts';

// What we put on a dedicated server's disks, how we check on it, and how we take it out of service.

export interface Vlan {
  vlanID: number;
  /** With its prefix length. */
  address: string;
  mtu: number;
  /** A route with no `via` is on-link. */
  routes: { to: string; via?: string }[];
}

export interface VlanInterface extends Vlan {
  uplinkMac: string;
}

interface Installation {
  wwns: string[];
  /** installimage's configuration, without the drives. */
  configuration: string;
  authorizedKeys: string[];
  postInstallScript: string;
  marker: NodeMarker;
  userData: string;
  metaData: Record<string, string | undefined>;
  vlan?: VlanInterface;
  failover?: FailoverAddress;
}

const VLAN_UNIT = 'capi-hetzner-vlan.service';
const VLAN_SCRIPT = '/etc/capi-hetzner/vlan';
const SEED = '/var/lib/cloud/seed/nocloud-net';

/** installimage has set up the network and the host keys, and cloud-init must leave both alone. */
const CLOUD_CONFIG = `datasource_list: [NoCloud, None]
network: {config: disabled}
ssh_deletekeys: false
`;

/** Cluster API's bootstrap data writes this once the node has joined. */
const SENTINEL = '/run/cluster-api/bootstrap-success.complete';
const SENTINEL_RULES_PATH = '/etc/tmpfiles.d/capi-hetzner.conf';
/** /run is empty after a reboot, which the bootstrap data may ask for. So the sentinel's folder links to the disk. */
const SENTINEL_RULES = `d /var/lib/cloud/cluster-api 0755 root root
L /run/cluster-api - - - - ../var/lib/cloud/cluster-api
`;

/** A unit serves every distribution, whichever network manager it has. */
const VLAN_UNIT_TEXT = `[Unit]
Description=VLAN interface for the Hetzner vSwitch
After=network.target
Before=network-online.target cloud-final.service kubelet.service

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=${VLAN_SCRIPT}

[Install]
WantedBy=multi-user.target
`;

export function vlanInterfaceName(vlanID: number): string {
  return `vlan${vlanID}`;
}

function vlanFiles({ vlanID, address, mtu, routes, uplinkMac }: VlanInterface): File[] {
  const variables = {
    INTERFACE: vlanInterfaceName(vlanID),
    VLAN_ID: String(vlanID),
    MAC: uplinkMac,
    MTU: String(mtu),
    ADDRESS: address,
    ROUTE_RANGES: routes.map(({ to }) => to),
    ROUTE_GATEWAYS: routes.map(({ via }) => via ?? ''),
  };
  return [
    [VLAN_SCRIPT, '755', scriptFile({ text: vlanScript, variables })],
    [`/etc/systemd/system/${VLAN_UNIT}`, '644', VLAN_UNIT_TEXT],
  ];
}

export function installJob({ vlan, failover, ...installation }: Installation): Script {
  const forFailover = failover ? failoverSetup(failover) : { files: [], units: [] };
  const marker = `${JSON.stringify(installation.marker)}\n`;
  const files: File[] = [
    [MARKER_PATH, '644', marker],
    [SENTINEL_RULES_PATH, '644', SENTINEL_RULES],
    ['/etc/cloud/cloud.cfg.d/99_capi_hetzner.cfg', '644', CLOUD_CONFIG],
    [`${SEED}/meta-data`, '600', JSON.stringify(installation.metaData)],
    [`${SEED}/user-data`, '600', installation.userData],
    ...(vlan ? vlanFiles(vlan) : []),
    ...forFailover.files,
  ];
  const hook = scriptFile({
    text: postInstall,
    variables: {
      USER_SCRIPT: installation.postInstallScript.replaceAll('\r\n', '\n'),
      FILE_PATHS: files.map(([path]) => path),
      FILE_MODES: files.map(([, mode]) => mode),
      FILE_TEXTS: files.map(([, , text]) => text),
      UNITS: [...(vlan ? [VLAN_UNIT] : []), ...forFailover.units],
    },
  });
  const { wwns, configuration, authorizedKeys } = installation;
  return {
    text: withDiskPrelude(install),
    variables: {
      WWNS: wwns,
      CONFIGURATION: configuration,
      AUTHORIZED_KEY: authorizedKeys.join('\n'),
      HOOK: hook,
      POST_MOUNT: scriptFile({ text: postMount, variables: { MARK_PATH: MARKER_PATH, MARK: marker } }),
    },
  };
}

/** Takes public keys, a line each. */
export function fingerprintsIn(publicKeys: string): string[] {
  const blobs = [...publicKeys.matchAll(/^\S+ (\S+)/gm)].map(([, blob = '']) => blob);
  return [...new Set(blobs)].map((blob) => sha256Fingerprint(Buffer.from(blob, 'base64')));
}

/** The fingerprints of the host keys that an install job has reported. */
export function hostKeysIn(sections: Sections): string[] {
  return fingerprintsIn(sections['host-keys'] ?? '');
}

export type FirstBoot = { state: 'running' | 'done' } | { state: 'failed'; cause: string };

export async function readFirstBoot(shell: Shell): Promise<FirstBoot> {
  const report = await runOn(shell, { text: firstBoot, variables: { VLAN_UNIT, SEED, SENTINEL, SENTINEL_RULES_PATH } });
  if (report.vlan === 'failed') return { state: 'failed', cause: `${VLAN_UNIT} could not bring up the VLAN` };
  const details = report['cloud-init'] ?? '';
  const status = /^status: (.+)$/m.exec(details)?.[1];
  // cloud-init reports only how the last command ended.
  if (status === 'done' && report.sentinel === 'missing') {
    return {
      state: 'failed',
      cause: `the bootstrap data did not get as far as writing ${SENTINEL}: ${report.output ?? ''}`,
    };
  }
  if (status === 'done') return { state: 'done' };
  if (status !== 'error' && status !== 'disabled') return { state: 'running' };
  return { state: 'failed', cause: `${report.output ?? ''}\n${details}` };
}

/** It fails, with nothing changed, if it would write to a data disk or a protected one. Those names are in lower case. */
export async function cleanUpNode(shell: Shell, protectedDisks: string[], vlanID?: number): Promise<void> {
  const variables = {
    PROTECTED_DISKS: protectedDisks,
    SENTINEL_RULES_PATH,
    FAILOVER_UNIT,
    VLAN_UNIT,
    VLAN_INTERFACE: vlanID ? vlanInterfaceName(vlanID) : '',
  };
  await runOn(shell, { text: cleanUp, variables, timeoutMs: 300_000 });
}
