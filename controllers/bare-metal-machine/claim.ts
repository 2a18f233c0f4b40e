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
import type { Accounts } from '../../domain/accounts/accounts.ts';
import { readBootstrapSecret } from '../../domain/clusters/bootstrap-data.ts';
import { isLiving } from '../../domain/clusters/deletion.ts';
import { clusterOf, waitForBootstrapSecret, waitForOwners } from '../../domain/clusters/owners.ts';
import { forgetOtherInstall, namedBy, provisionedServerOf, writeClaim } from '../../domain/hosts/claims.ts';
import { requestOf } from '../../domain/hosts/requests.ts';
import { byServerID, hostStateOf, provisioningStateOf, withdrawReady } from '../../domain/hosts/state.ts';
import { installerFor } from '../../domain/install/installers.ts';
import { nodeNameOf } from '../../domain/nodes/names.ts';
import { defineIndex } from '../../operator/indexes.ts';
import { addFinalizer, keyOf, setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Scope } from '../../operator/scope.ts';
import { chooseHost, warnOfDrawbacks } from './choice.ts';
import { heldHost } from './held-host.ts';
import { checkNodeName, checkSpec, overriddenFields } from './spec.ts';

// A claim is two writes, each of which fails if its object has changed: the machine names one host, and then that
// host names the machine. So neither can end up with two, however far a cache lags and wherever the operator dies.

type MachineScope = Scope<HetznerBareMetalMachine>;

const byConsumer = defineIndex<HetznerBareMetalHost>(({ spec }) => spec.consumerRef?.name);

export async function holdHost(scope: MachineScope, accounts: Accounts): Promise<HetznerBareMetalHost> {
  const held = heldHost(scope) ?? (await resumeClaim(scope));
  if (held) return held;
  const serverID = provisionedServerOf(scope, scope.object);
  const ofNode = scope.list(HetznerBareMetalHost, byServerID(serverID));
  const offered = ofNode.find((host) => isOffered(scope, host));
  if (offered) return reclaim(scope, offered);
  const named = scope.object.metadata.annotations?.[HOST_ANNOTATION]?.split('/').at(-1);
  const intended = named ? scope.get(HetznerBareMetalHost, named) : undefined;
  // The missing host may be on its way from another management cluster, already installed.
  if (named && !intended && ofNode.length === 0)
    throw new Waiting('HostNotFound', `Waiting for the host ${named}. If it is gone for good, delete the Machine`);
  if (!serverID) return claim(scope, accounts, intended);
  const remedy = `If its node still runs, annotate the host of server ${serverID} with ${KEEP_NODE_ANNOTATION}=true`;
  throw new Stalled('HostLost', `This machine has lost its host. ${remedy}; otherwise delete the Machine`);
}

/** The user has asked to keep the node, and no other machine has the host. */
function isOffered(scope: MachineScope, host: HetznerBareMetalHost): boolean {
  const consumer = host.spec.consumerRef?.name;
  const isTaken = consumer !== undefined && scope.get(HetznerBareMetalMachine, consumer) !== undefined;
  const isPaused = scope.runtime.predicate(scope, host) === 'paused';
  return requestOf(host, KEEP_NODE_ANNOTATION) !== undefined && !isTaken && !isPaused;
}

/** Takes back the host of the machine's running node. The host then sees the provider ID, and installs nothing. */
async function reclaim(scope: MachineScope, host: HetznerBareMetalHost): Promise<HetznerBareMetalHost> {
  const setHostSpec = hostSpecFor(scope);
  await nameHost(scope, host);
  return takeHost(scope, host, (draft) => {
    forgetOtherInstall(draft);
    setHostSpec(draft);
  });
}

/** For a host that names the machine while the machine lacks its annotation, as after `kubectl replace` or a take-over. */
async function resumeClaim(scope: MachineScope): Promise<HetznerBareMetalHost | undefined> {
  const [host] = scope.list(HetznerBareMetalHost, byConsumer(scope.object.metadata.name));
  if (!host) return undefined;
  if (provisioningStateOf(host) !== '' && provisionedServerOf(scope, scope.object) !== host.spec.serverID) {
    const message = `Host ${host.metadata.name} is still held by an earlier machine of this name: annotate it with ${RELEASE_ANNOTATION}=true`;
    throw new Stalled('HostHeldByPredecessor', message);
  }
  await nameHost(scope, host);
  return host;
}

function nameHost(scope: MachineScope, host: HetznerBareMetalHost | undefined): Promise<void> {
  return scope.update((draft) => {
    addFinalizer(draft, finalizersOf(HetznerBareMetalMachine)[0]);
    setEntry(draft, 'annotations', HOST_ANNOTATION, host && keyOf(host.metadata));
  });
}

async function claim(
  scope: MachineScope,
  accounts: Accounts,
  intended?: HetznerBareMetalHost,
): Promise<HetznerBareMetalHost> {
  const machine = scope.object;
  checkSpec(machine.spec);
  const owners = waitForOwners(scope);
  const bootstrapData = await readBootstrapSecret(scope, waitForBootstrapSecret(owners), owners.machine);
  installerFor(machine.spec.installImage).validateBootstrapData(bootstrapData, owners.hetznerCluster);
  const setHostSpec = hostSpecFor(scope);
  const choice = await chooseHost(scope, accounts, intended);
  if (choice instanceof Waiting) {
    await nameHost(scope, undefined);
    throw choice;
  }
  checkNodeName(nodeNameOf(machine, clusterOf(scope), choice.host.spec.serverID));
  await nameHost(scope, choice.host);
  const claimed = await takeHost(scope, choice.host, setHostSpec);
  warnOfDrawbacks(scope, choice);
  for (const sentence of overriddenFields(machine.spec)) scope.warn('FieldOverridden', sentence);
  return claimed;
}

async function takeHost(
  scope: MachineScope,
  host: HetznerBareMetalHost,
  setHostSpec: (draft: HetznerBareMetalHost) => void,
): Promise<HetznerBareMetalHost> {
  const { store } = scope.runtime;
  const {
    apiVersion,
    kind,
    metadata: { name, namespace, labels },
  } = scope.object;
  const unready = await withdrawReady(scope, host, 'NamedByMachine', namedBy(scope.object));
  const claimed = await store.update(HetznerBareMetalHost, unready, (draft) => {
    draft.spec.consumerRef = { apiVersion, kind, name, namespace };
    setHostSpec(draft);
    addFinalizer(draft, finalizersOf(HetznerBareMetalHost)[0]);
    setEntry(draft, 'labels', WATCH_FILTER_LABEL, labels?.[WATCH_FILTER_LABEL]);
  });
  scope.event('HostClaimed', `Claimed the host ${host.metadata.name}`);
  return claimed;
}

function hostSpecFor(scope: MachineScope): (draft: HetznerBareMetalHost) => void {
  const owners = waitForOwners(scope);
  const { spec, metadata } = scope.object;
  const userData = { name: waitForBootstrapSecret(owners), namespace: metadata.namespace };
  if (!isLiving(scope, owners.hetznerCluster))
    throw new Waiting('ClusterDeleting', 'Its HetznerCluster is being deleted');
  return (draft) => {
    setEntry(draft, 'labels', CLUSTER_NAME_LABEL, owners.cluster.metadata.name);
    const { installImage, sshSpec } = spec;
    writeClaim(draft, { hetznerClusterRef: owners.hetznerCluster.metadata.name, installImage, sshSpec, userData });
  };
}

/** For a claimed host that does not say what to install: its host state is lost, or its claim was cut short. */
export async function completeHostSpec(scope: MachineScope, host: HetznerBareMetalHost): Promise<void> {
  if (provisioningStateOf(host) === '' && !hostStateOf(host).installImage)
    await scope.runtime.store.update(HetznerBareMetalHost, host, hostSpecFor(scope));
}
