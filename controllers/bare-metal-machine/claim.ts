import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import {
  CLUSTER_NAME_LABEL,
  finalizersOf,
  HOST_ANNOTATION,
  KEEP_NODE_ANNOTATION,
  RELEASE_ANNOTATION,
  WATCH_FILTER_LABEL,
} from '../../api/names.ts';
import { addFinalizer, keyOf, setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { claimantsOf, namedBy, provisionedServerOf } from '../host/claimants.ts';
import { checkBootstrapFormat } from '../host/install-image.ts';
import { withdrawReady } from '../host/readiness.ts';
import { recordOf, stateOf, writeRecord } from '../host/record.ts';
import { requestOf } from '../host/requests.ts';
import { readBootstrapSecret } from '../shared/bootstrap-data.ts';
import { hostOf, nodeNameOf } from '../shared/node-name.ts';
import { clusterOf, waitForBootstrapSecret, waitForOwners } from '../shared/owners.ts';
import { bestHost, isSelected, obstacleTo, whyNoHost } from './choice.ts';
import { checkNodeName, checkSpec, overriddenFields } from './spec.ts';

// A claim is two writes, each of which fails if its object has changed: the machine names one host, and then that
// host names the machine. So neither can end up with two, however far a cache lags and wherever the operator dies.

type MachinePass = Pass<HetznerBareMetalMachine>;

function hostsNaming(pass: MachinePass): HetznerBareMetalHost[] {
  return pass.list(HetznerBareMetalHost, ({ spec }) => spec.consumerRef?.name === pass.object.metadata.name);
}

export async function holdHost(pass: MachinePass): Promise<HetznerBareMetalHost> {
  const held = hostOf(pass, pass.object) ?? (await resumeClaim(pass));
  if (held) return held;
  const serverID = provisionedServerOf(pass, pass.object);
  const ofNode = serverID ? pass.list(HetznerBareMetalHost, ({ spec }) => spec.serverID === serverID) : [];
  const offered = ofNode.find((host) => isOffered(pass, host));
  if (offered) return reclaim(pass, offered);
  const named = pass.object.metadata.annotations?.[HOST_ANNOTATION]?.split('/').at(-1);
  const intended = named ? pass.get(HetznerBareMetalHost, named) : undefined;
  // It may be on its way from another management cluster, already installed.
  if (named && !intended && ofNode.length === 0)
    throw new Waiting('HostNotFound', `Waiting for the host ${named}. If it is gone for good, delete the Machine`);
  if (!serverID) return claim(pass, intended);
  const cure = `If its node still runs, annotate the host of server ${serverID} with ${KEEP_NODE_ANNOTATION}`;
  throw new Stalled('HostLost', `Its host no longer serves it. ${cure}; otherwise delete the Machine`);
}

/** The user has asked to keep the node, and no other machine has the host. */
function isOffered(pass: MachinePass, host: HetznerBareMetalHost): boolean {
  const consumer = host.spec.consumerRef?.name;
  const isTaken = consumer !== undefined && pass.get(HetznerBareMetalMachine, consumer) !== undefined;
  const isPaused = pass.runtime.gate(pass, host) === 'paused';
  return requestOf(host, KEEP_NODE_ANNOTATION) !== undefined && !isTaken && !isPaused;
}

/** Takes back the host of the machine's running node. The host then sees the provider ID, and installs nothing. */
async function reclaim(pass: MachinePass, host: HetznerBareMetalHost): Promise<HetznerBareMetalHost> {
  const order = orderFor(pass);
  await nameHost(pass, host);
  return takeHost(pass, host, (draft) => {
    // All of this was about another machine's install.
    writeRecord(draft, { provisioningState: undefined, isClean: undefined, vSwitch: undefined, serverName: undefined });
    order(draft);
  });
}

/** A host names the machine, but not the other way round: CAPH wrote in that order, and manifests get replaced. */
async function resumeClaim(pass: MachinePass): Promise<HetznerBareMetalHost | undefined> {
  const [host] = hostsNaming(pass);
  if (!host) return undefined;
  if (stateOf(host) !== '' && provisionedServerOf(pass, pass.object) !== host.spec.serverID) {
    const message = `Host ${host.metadata.name} is still held by an earlier machine of this name: annotate it with ${RELEASE_ANNOTATION}`;
    throw new Stalled('HostHeldByPredecessor', message);
  }
  await nameHost(pass, host);
  return host;
}

function nameHost(pass: MachinePass, host: HetznerBareMetalHost | undefined): Promise<void> {
  return pass.update((draft) => {
    addFinalizer(draft, finalizersOf(HetznerBareMetalMachine)[0]);
    setEntry(draft, 'annotations', HOST_ANNOTATION, host && keyOf(host.metadata));
  });
}

async function claim(pass: MachinePass, intended?: HetznerBareMetalHost): Promise<HetznerBareMetalHost> {
  const machine = pass.object;
  checkSpec(machine.spec);
  const bootstrapData = await readBootstrapSecret(pass, waitForBootstrapSecret(waitForOwners(pass)));
  checkBootstrapFormat(machine.spec.installImage, bootstrapData);
  const hosts = pass.list(HetznerBareMetalHost, (host) => isSelected(host, machine));
  const order = orderFor(pass);
  const unclaimed = hosts.filter(({ spec }) => !spec.consumerRef);
  const rivals = claimantsOf(pass, unclaimed).filter(({ metadata }) => metadata.uid !== machine.metadata.uid);
  const isStillFree = intended && hosts.includes(intended) && !obstacleTo(intended, machine, rivals);
  const host = isStillFree ? intended : bestHost(hosts, machine, rivals);
  if (host) checkNodeName(nodeNameOf(machine, clusterOf(pass), host.spec.serverID));
  await nameHost(pass, host);
  if (!host) throw new Waiting('NoAvailableHost', whyNoHost(hosts, machine, rivals));
  const claimed = await takeHost(pass, host, order);
  for (const sentence of overriddenFields(machine.spec)) pass.warn('FieldOverridden', sentence);
  return claimed;
}

async function takeHost(
  pass: MachinePass,
  host: HetznerBareMetalHost,
  order: (draft: HetznerBareMetalHost) => void,
): Promise<HetznerBareMetalHost> {
  const { store } = pass.runtime;
  const {
    apiVersion,
    kind,
    metadata: { name, namespace, labels },
  } = pass.object;
  const unready = await withdrawReady(store, host, 'NamedByMachine', namedBy(pass.object));
  const claimed = await store.update(HetznerBareMetalHost, unready, (draft) => {
    draft.spec.consumerRef = { apiVersion, kind, name, namespace };
    order(draft);
    addFinalizer(draft, finalizersOf(HetznerBareMetalHost)[0]);
    setEntry(draft, 'labels', WATCH_FILTER_LABEL, labels?.[WATCH_FILTER_LABEL]);
  });
  pass.event('HostClaimed', `Claimed the host ${host.metadata.name}`);
  return claimed;
}

/** What a host needs to know of its machine. It keeps a copy, as under CAPH. */
function orderFor(pass: MachinePass): (draft: HetznerBareMetalHost) => void {
  const owners = waitForOwners(pass);
  const { spec, metadata } = pass.object;
  const userData = { name: waitForBootstrapSecret(owners), namespace: metadata.namespace };
  if (owners.hetznerCluster.metadata.deletionTimestamp)
    throw new Waiting('ClusterDeleting', 'Its HetznerCluster is being deleted');
  return (draft) => {
    setEntry(draft, 'labels', CLUSTER_NAME_LABEL, owners.cluster.metadata.name);
    const { installImage, sshSpec } = spec;
    writeRecord(draft, { hetznerClusterRef: owners.hetznerCluster.metadata.name, installImage, sshSpec, userData });
  };
}

/** CAPH claimed in one write and ordered in another. */
export async function completeOrder(pass: MachinePass, host: HetznerBareMetalHost): Promise<void> {
  if (stateOf(host) === '' && !recordOf(host).installImage)
    await pass.runtime.store.update(HetznerBareMetalHost, host, orderFor(pass));
}
