import { GROUP, VERSION } from '../../api/kind.ts';
import { HTTP_CHECK_ANNOTATION } from '../../api/load-balancer.ts';
import { HROBOT_PROVIDER_ID_ANNOTATION } from '../../api/names.ts';
import type { NodeKind } from './firewalls.ts';
import installCloudInit from './install-cloud-init.sh';
import useUbuntuMirror from './use-ubuntu-mirror.sh';

// What the cluster templates and the ClusterClass share.

export const CORE = 'cluster.x-k8s.io/v1beta2';
export const BOOTSTRAP = 'bootstrap.cluster.x-k8s.io/v1beta2';
export const CONTROL_PLANE = 'controlplane.cluster.x-k8s.io/v1beta2';
export const INFRASTRUCTURE = `${GROUP}/${VERSION}`;

export interface Manifest {
  apiVersion: string;
  kind: string;
  metadata: { name: string; annotations?: Record<string, string> };
  spec: object;
}

export function manifest(apiVersion: string, kind: string, name: string, spec: object): Manifest {
  return { apiVersion, kind, metadata: { name }, spec };
}

export function template(apiVersion: string, kind: string, name: string, spec: object): Manifest {
  return manifest(apiVersion, `${kind}Template`, name, { template: { spec } });
}

export function contractRef({ apiVersion, kind, metadata }: Manifest): object {
  return { apiGroup: apiVersion.split('/')[0], kind, name: metadata.name };
}

export function templateRef({ apiVersion, kind, metadata }: Manifest): object {
  return { apiVersion, kind, name: metadata.name };
}

/** A variable with commas between its items, as a list. files.ts writes it with no quotes. */
export function listOf(variable: string): string {
  return `[${variable}]`;
}

/** The HetznerCluster's default. It holds the vSwitch's range too. */
export const NETWORK_RANGE = '10.0.0.0/16';
/** Hetzner routes only what lies in the network. Its upper half has a /24 for each of 128 nodes. */
export const POD_RANGE = '${KUBERNETES_POD_RANGE:=10.0.128.0/17}';
export const CLUSTER_NETWORK = { pods: { cidrBlocks: [POD_RANGE] }, services: { cidrBlocks: ['10.96.0.0/12'] } };

/** The form of provider ID that Hetzner's cloud controller gives a new dedicated node. */
export const CLUSTER_ANNOTATIONS = { [HROBOT_PROVIDER_ID_ANNOTATION]: 'true' };

/** For a cluster with a Cloud token. Load balancers use the private network, since the nodes' public ports are closed. */
export function cloudProvider(mode: string): object {
  return { mode, loadBalancerDefaults: { 'use-private-ip': 'true' }, volumes: { enabled: true } };
}

/** With no network, a Service's load balancer would come to the nodes' public ports, which are closed. */
export function providerWithNoCloud(mode: string): object {
  return { mode, loadBalancers: false };
}

export const VSWITCH = { vlanID: 4000, ipRange: '10.0.16.0/24', onLinkRange: '10.0.16.0/20' };

export const SSH_SECRET_REF = {
  name: 'robot-ssh',
  key: { name: 'sshkey-name', publicKey: 'ssh-publickey', privateKey: 'ssh-privatekey' },
};

/** An API server whose etcd is down still accepts connections. This takes it out within 15 s. */
const API_HEALTH_CHECK = {
  protocol: 'https',
  path: '/readyz',
  statusCodes: ['200'],
  intervalSeconds: 4,
  timeoutSeconds: 3,
  retries: 3,
};

/** An API server that is told to stop fails /readyz, and serves on until the load balancer has noticed. */
export const API_SERVER_SHUTDOWN = {
  'shutdown-delay-duration': '20s',
  'shutdown-send-retry-after': 'true',
  'shutdown-watch-termination-grace-period': '5s',
};

export function clusterSpec(region: string): object {
  return {
    controlPlaneRegions: [region],
    controlPlaneLoadBalancer: { region, targetAddressFamily: 'ipv4', healthCheck: API_HEALTH_CHECK },
    hetznerSecretRef: { name: 'hetzner', key: { hcloudToken: 'hcloud' } },
  };
}

/** Laid over `clusterSpec`: a failover address in place of the load balancer, and so no region and no token. */
export function withNoCloud(failoverIP: string): object {
  return {
    controlPlaneRegions: undefined,
    controlPlaneLoadBalancer: undefined,
    controlPlaneFailoverIP: failoverIP,
    hetznerSecretRef: {
      name: 'hetzner',
      key: { hetznerRobotUser: 'hetzner-robot-user', hetznerRobotPassword: 'hetzner-robot-password' },
    },
  };
}

export const NO_PUBLIC_NETWORK = { enableIPv4: false, enableIPv6: false };
/** Nodes reach the control plane endpoint through a gateway, so a cluster with one would stop with it. */
export const NAT_GATEWAY_REPLICAS = 2;

export function cloudMachine(name: string, type: string, placementGroupName?: string, isPrivate = false): Manifest {
  const spec = { type, imageName: 'ubuntu-24.04', placementGroupName };
  return template(INFRASTRUCTURE, 'HCloudMachine', name, {
    ...spec,
    ...(isPrivate && { publicNetwork: NO_PUBLIC_NETWORK }),
  });
}

/** Lets a load balancer that was made with a tcp check change to /readyz. */
export const HTTP_CHECK_METADATA = { annotations: { [HTTP_CHECK_ANNOTATION]: 'true' } };

export function behindLoadBalancer(machineTemplate: Manifest): Manifest {
  const { template } = machineTemplate.spec as { template: object };
  return { ...machineTemplate, spec: { template: { metadata: HTTP_CHECK_METADATA, ...template } } };
}

/** installimage runs one script, and gives it no arguments. */
export function postInstallScript(ubuntuMirror: string): string {
  const bodies = [useUbuntuMirror, installCloudInit].map((script) => script.replace('#!/bin/bash\n', ''));
  return ['#!/bin/bash', `set -- '${ubuntuMirror}'`, ...bodies].join('\n');
}

/** A control plane has no data to wait for, so one whose host has died takes a spare. */
export function dedicatedMachine(
  name: string,
  pool: string,
  swraid: string | number,
  script: string,
  isWorker = true,
): Manifest {
  return template(INFRASTRUCTURE, 'HetznerBareMetalMachine', name, {
    hostSelector: { matchLabels: { 'baremetal-pool': pool } },
    reuseHost: isWorker || undefined,
    sshSpec: { secretRef: SSH_SECRET_REF },
    installImage: {
      image: { path: '/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst' },
      swraid,
      partitions: [
        { mount: '/boot/efi', fileSystem: 'esp', size: '512M' },
        { mount: '/boot', fileSystem: 'ext4', size: '1024M' },
        { mount: '/', fileSystem: 'ext4', size: 'all' },
      ],
      postInstallScript: script,
    },
  });
}

function rollingUpdate(maxSurge: number, maxUnavailable: number): object {
  return { strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge, maxUnavailable } } };
}

export const POOL_ROLLOUT = {
  cloud: rollingUpdate(1, 0),
  // A pool may have no spare host, so an old machine goes before its successor comes.
  dedicated: rollingUpdate(0, 1),
};

/** By default a Service's load balancer takes 45 s to trust a new node. The next old one is not drained before that. */
export const MIN_READY_SECONDS = 60;

/**
 * Cluster API counts this from the start of a Machine's deletion. With its default of 10 s, it leaves the Node behind if
 * the API server fails just then, as it may when a control plane stops.
 */
export const DELETION = { nodeDeletionTimeoutSeconds: 3600 };

/** How many of a pool's machines are replaced at once for their health. It is rounded up. */
export const MAX_IN_FLIGHT = '20%';

/**
 * With more unhealthy machines than this, none is touched. A percentage is rounded down, to none in a pool of one.
 * Smaller pools are left to the operator's brake, which holds when most of one is unhealthy.
 */
export const MAX_UNHEALTHY = { controlPlane: 1, workers: 3 };

/** A cloud server's second reboot is a reset. A dedicated server's only one ends in a reset if it must. */
export function remediation(name: string, { servers }: NodeKind): Manifest {
  const [kind, retryLimit, timeout] =
    servers === 'cloud' ? ['HCloudRemediation', 2, '3m'] : ['HetznerBareMetalRemediation', 1, '15m'];
  return template(INFRASTRUCTURE, kind, name, { strategy: { type: 'Reboot', retryLimit, timeout } });
}

/**
 * The clock starts with the Machine, and again once its server is up. A dedicated server gets longer than the operator's
 * default deadlines add up to, 150 minutes, so that a failed install is reported with its cause.
 */
export const STARTUP_SECONDS = { cloud: 1800, dedicated: 10_800 };
export const STARTUP_VARIABLES = {
  cloud: `\${HCLOUD_NODE_STARTUP_TIMEOUT_SECONDS:=${STARTUP_SECONDS.cloud}}`,
  dedicated: `\${HETZNER_NODE_STARTUP_TIMEOUT_SECONDS:=${STARTUP_SECONDS.dedicated}}`,
};

export function healthCheck(
  nodeStartupTimeoutSeconds: number | string,
  remediationTemplate: Manifest,
  maxUnhealthy: number | string = MAX_UNHEALTHY.controlPlane,
): { checks: object; remediation: object } {
  return {
    checks: {
      nodeStartupTimeoutSeconds,
      // Not Ready=False, which every node reports until a CNI is installed.
      unhealthyNodeConditions: [{ type: 'Ready', status: 'Unknown', timeoutSeconds: 300 }],
    },
    remediation: {
      triggerIf: { unhealthyLessThanOrEqualTo: maxUnhealthy },
      templateRef: templateRef(remediationTemplate),
    },
  };
}
