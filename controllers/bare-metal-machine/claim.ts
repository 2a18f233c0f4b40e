import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import {
  CLUSTER_NAME_LABEL,
  finalizersOf,
  HOST_ANNOTATION,
  RELEASE_ANNOTATION,
  WATCH_FILTER_LABEL,
} from '../../api/names.ts';
import { addFinalizer, keyOf, setEntry } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { Pass } from '../../operator/pass.ts';
import { recordOf, stateOf, writeRecord } from '../host/record.ts';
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

export function isServerOf({ spec }: HetznerBareMetalMachine, host: HetznerBareMetalHost): boolean {
  return /\d+$/.exec(spec.providerID ?? '')?.[0] === String(host.spec.serverID);
}

export async function holdHost(pass: MachinePass): Promise<HetznerBareMetalHost> {
  const held = hostOf(pass, pass.object) ?? (await resumeClaim(pass));
  if (held) return held;
  const named = pass.object.metadata.annotations?.[HOST_ANNOTATION]?.split('/').at(-1);
  const intended = named ? pass.get(HetznerBareMetalHost, named) : undefined;
  // It may be on its way from another management cluster, already installed.
  if (named && !intended)
    throw new Waiting('HostNotFound', `Waiting for the host ${named}. If it is gone for good, delete the Machine`);
  if (pass.object.spec.providerID) throw new Stalled('HostLost', 'Its host no longer serves it: delete the Machine');
  return claim(pass, intended);
}

/** A host names the machine, but not the other way round: CAPH wrote in that order, and manifests get replaced. */
async function resumeClaim(pass: MachinePass): Promise<HetznerBareMetalHost | undefined> {
  const [host] = hostsNaming(pass);
  if (!host) return undefined;
  if (stateOf(host) !== '' && !isServerOf(pass.object, host)) {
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
  const hosts = pass.list(HetznerBareMetalHost, (host) => isSelected(host, machine));
  const order = orderFor(pass);
  const host =
    intended && hosts.includes(intended) && !obstacleTo(intended, machine) ? intended : bestHost(hosts, machine);
  if (host) checkNodeName(nodeNameOf(machine, clusterOf(pass), host.spec.serverID));
  await nameHost(pass, host);
  if (!host) throw new Waiting('NoAvailableHost', whyNoHost(hosts, machine));

  const {
    apiVersion,
    kind,
    metadata: { name, namespace, labels },
  } = machine;
  const claimed = await pass.runtime.store.update(HetznerBareMetalHost, host, (draft) => {
    draft.spec.consumerRef = { apiVersion, kind, name, namespace };
    order(draft);
    addFinalizer(draft, finalizersOf(HetznerBareMetalHost)[0]);
    setEntry(draft, 'labels', WATCH_FILTER_LABEL, labels?.[WATCH_FILTER_LABEL]);
  });
  pass.event('HostClaimed', `Claimed the host ${host.metadata.name}`);
  for (const sentence of overriddenFields(machine.spec)) pass.warn('FieldOverridden', sentence);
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
