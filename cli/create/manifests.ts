import { isDeepStrictEqual } from 'node:util';
import { Cluster } from '../../api/cluster-api.ts';
import { ZONES } from '../../api/fields.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { CLUSTER_NAME_LABEL } from '../../api/names.ts';
import { POOL_LABEL } from '../discover-hosts.ts';
import type { DedicatedServer, Settings } from './settings.ts';

// The plain Cluster API objects behind `create`.

export interface Written {
  apiVersion: string;
  kind: string;
  metadata: { name: string; labels?: Record<string, string> };
  spec?: object;
  data?: Record<string, string>;
}

export interface Topology {
  classRef: { name: string };
  version: string;
  controlPlane: { replicas: number };
  workers?: { machineDeployments: { class: string; name: string; replicas: number }[] };
  variables: { name: string; value: unknown }[];
}

export const CLASS_NAME = 'hetzner';
/** As in the cluster templates. */
const CLUSTER_NETWORK = { pods: { cidrBlocks: ['10.0.128.0/17'] }, services: { cidrBlocks: ['10.96.0.0/12'] } };
const VSWITCH = { vlanID: 4000, ipRange: '10.0.16.0/24', onLinkRange: '10.0.16.0/20' };

export function topologyOf(settings: Settings): Topology {
  const { name, location, dedicated, workers } = settings;
  const variables = {
    region: location,
    networkZone: ZONES[location],
    sshKey: settings.sshKey,
    controlPlaneType: settings.controlPlaneType,
    workerType: settings.workerType,
    privateNodes: settings.private,
    // The pool has the cluster's name, so it holds only the servers that were named.
    ...(dedicated.length > 0 && { vSwitch: VSWITCH, hostPool: name, swraid: Number(settings.raid) }),
    ...(settings.csiChart === 'none' && { volumes: false }),
    ...settings.variables,
  };
  const pools = Object.entries({ cloud: workers, dedicated: dedicated.length }).filter(([, replicas]) => replicas > 0);
  return {
    classRef: { name: CLASS_NAME },
    version: settings.kubernetesVersion,
    controlPlane: { replicas: settings.controlPlanes },
    workers: { machineDeployments: pools.map(([pool, replicas]) => ({ class: pool, name: pool, replicas })) },
    variables: Object.entries(variables).map(([key, value]) => ({ name: key, value })),
  };
}

export function clusterOf(settings: Settings): Written {
  const { name } = settings;
  return {
    apiVersion: Cluster.apiVersion,
    kind: Cluster.kind,
    metadata: { name, labels: { [CLUSTER_NAME_LABEL]: name } },
    spec: { clusterNetwork: CLUSTER_NETWORK, topology: topologyOf(settings) },
  };
}

export function hostOf({ name }: Settings, { server, rootDeviceHints }: DedicatedServer): Written {
  return {
    apiVersion: HetznerBareMetalHost.apiVersion,
    kind: HetznerBareMetalHost.kind,
    metadata: { name: `host-${server}`, labels: { [POOL_LABEL]: name } },
    spec: { serverID: server, rootDeviceHints },
  };
}

function flattened({ classRef, version, controlPlane, workers, variables }: Topology): Record<string, unknown> {
  const replicasOf = (pool: string): number | undefined =>
    workers?.machineDeployments.find(({ name }) => name === pool)?.replicas;
  return {
    class: classRef.name,
    version,
    'control planes': controlPlane?.replicas,
    workers: replicasOf('cloud'),
    'dedicated workers': replicasOf('dedicated'),
    ...Object.fromEntries(variables.map(({ name, value }) => [name, value])),
  };
}

/** Where an existing Cluster departs from what is asked for. Variables that the class has filled in do not count. */
export function differences(wanted: Topology, existing: Topology | undefined): string[] {
  if (!existing) return ['class'];
  const present = flattened(existing);
  return Object.entries(flattened(wanted)).flatMap(([key, value]) =>
    isDeepStrictEqual(value, present[key]) ? [] : key,
  );
}
