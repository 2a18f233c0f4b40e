import { isDeepStrictEqual } from 'node:util';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { MACHINE_ANNOTATION } from '../../api/names.ts';
import { serverIDOf } from '../../domain/nodes/cloud-servers.ts';
import { type ClusterNode, findNode, nodeMeantBy, nodesNamed, watchCluster } from '../../domain/nodes/lookup.ts';
import { dedicatedServerIn } from '../../domain/nodes/names.ts';
import {
  hasTaint,
  Node,
  type NodeAddress,
  PROVIDED_IP_ANNOTATION,
  readinessOf,
  UNINITIALIZED_TAINT,
} from '../../domain/nodes/node.ts';
import { PerMachine } from '../../domain/nodes/per-machine.ts';
import type { Services } from '../../domain/services.ts';
import { trustedAddresses } from '../../domain/trust/node-addresses.ts';
import { type Sources, sourcesFor } from '../../domain/trust/sources.ts';
import { titleOf } from '../../operator/messages.ts';
import { Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { Allowance, TokenBucket } from '../../operator/token-bucket.ts';
import type { WorkloadCluster, WorkloadController } from '../../operator/workload-clusters.ts';
import { findInstance, type Instance, isConfirmedGone, isUnknownServerGone } from './instance.ts';

const SHUTDOWN_TAINT = 'node.cloudprovider.kubernetes.io/shutdown';
/** A kubelet that sets its own addresses again and again is corrected this often, and then twice a minute. */
const CORRECTIONS = 10;
const FAILED_READS = 10;
const LEFTOVER_READS = 10;

/** What is remembered of a Node, so that it cannot make us work without end. */
interface NodeState {
  corrections: TokenBucket;
  /** For direct reads at Hetzner. */
  reads: Allowance;
  lastWarning?: string;
}

interface Context {
  scope: BaseScope<HetznerCluster>;
  workload: WorkloadCluster;
  sources: Sources;
  known: ClusterNode;
  state: NodeState;
}

/** Initialises Nodes, keeps their addresses true, and follows their servers' power and existence. */
export class NodeController implements WorkloadController<HetznerCluster, Node> {
  readonly name = 'node';
  readonly resource = Node;
  readonly keyOf = ({ metadata }: Node): string => metadata.name;
  readonly #services: Services;
  readonly #states: PerMachine<NodeState>;
  /** For direct reads about Nodes that have no machine. */
  readonly #leftoverReads = new WeakMap<WorkloadCluster, Allowance>();

  constructor(services: Services) {
    this.#services = services;
    const { clock, syncPeriodMs } = services.settings;
    this.#states = new PerMachine(services.store, () => ({
      corrections: new TokenBucket(clock, CORRECTIONS, 30_000),
      reads: new Allowance(clock, [2, syncPeriodMs], [FAILED_READS, syncPeriodMs / 2]),
    }));
  }

  async reconcile(scope: Context['scope'], [node]: [Node, ...Node[]], workload: WorkloadCluster): Promise<void> {
    const { name } = node.metadata;
    watchCluster(scope);
    const known = findNode(scope, scope.object, name);
    if ('unknown' in known) {
      const [only, twin] = nodesNamed(scope, scope.object, name);
      // Cluster API is about to delete it.
      if (only && !twin) return;
      const meant = only ? undefined : nodeMeantBy(scope, scope.object, node);
      if (meant) refuseName({ workload, known: meant, state: this.#states.of(meant.machine) }, node);
      if (!only && (await this.#isLeftOver(scope, workload, node))) return remove({ scope, workload }, node);
      throw new Waiting('NodeNotInitialized', known.unknown);
    }
    if ([known.machine, known.host].some((object) => object && scope.runtime.predicate(scope, object) === 'paused'))
      return;
    const sources = sourcesFor(scope, this.#services.accounts);
    const context = { scope, workload, sources, known, state: this.#states.of(known.machine) };
    const instance = await findInstance(sources, known);
    if (!instance) return removeIfGone(context, node);
    assertOwnProviderID(context, node, instance);

    const isOff = instance.isOff ?? (await isDedicatedOff(context, node));
    const current = await workload.update(
      Node,
      node,
      (draft) => isOff !== undefined && setTaint(draft, SHUTDOWN_TAINT, isOff),
    );
    const addressed = await setAddresses(context, current, instance);
    if (hasTaint(addressed, UNINITIALIZED_TAINT)) await initialize(context, addressed, instance);
  }

  /**
   * Cluster API may give up deleting a Machine's Node, as when the API server is down for a moment. A kubelet that lies
   * about any of this loses only its own Node.
   */
  async #isLeftOver(scope: Context['scope'], workload: WorkloadCluster, node: Node): Promise<boolean> {
    const id = serverIDOf(node);
    if (id === undefined || !node.metadata.annotations?.[MACHINE_ANNOTATION] || readinessOf(node) === 'True')
      return false;
    const sources = sourcesFor(scope, this.#services.accounts);
    if (await (await sources.cloud()).servers.get(scope, id)) return false;
    const { clock, syncPeriodMs } = this.#services.settings;
    const rate: [number, number] = [LEFTOVER_READS, syncPeriodMs / 2];
    const reads = this.#leftoverReads.get(workload) ?? new Allowance(clock, rate, rate);
    this.#leftoverReads.set(workload, reads);
    return Boolean(await readIfAllowed(scope, reads, () => isUnknownServerGone(sources, id))) && scope.isActive;
  }
}

function setTaint(draft: Node, key: string, isWanted: boolean): void {
  if (hasTaint(draft, key) === isWanted) return;
  const others = draft.spec.taints?.filter((taint) => taint.key !== key) ?? [];
  draft.spec.taints = isWanted ? [...others, { key, effect: 'NoSchedule' }] : others;
}

function warn(
  { workload, state }: Pick<Context, 'workload' | 'state'>,
  node: Node,
  reason: string,
  message: string,
): void {
  if (state.lastWarning !== message) workload.events.send(node, { type: 'Warning', reason, message });
  state.lastWarning = message;
}

/** Reports a Node with the wrong name. Nodes are matched by name alone, since a kubelet could give any provider ID. */
function refuseName(context: Pick<Context, 'workload' | 'known' | 'state'>, node: Node): never {
  const { machine, name } = context.known;
  const cause = `Node ${node.metadata.name} seems to be ${titleOf(machine)}, whose Node must be named ${name}`;
  const remedy = `Take the domain off the host name in the bootstrap template or the image, or have the kubelet start with --hostname-override=${name}. Then replace the Machine`;
  const message = `${cause}. ${remedy}`;
  warn(context, node, 'NodeNameMismatch', message);
  throw new Waiting('NodeNotInitialized', message);
}

/** A provider ID cannot be changed, and Cluster API would take the Node for another Machine's. */
function assertOwnProviderID(context: Context, node: Node, { providerID }: Instance): void {
  const given = node.spec.providerID;
  const isOtherSpelling = context.known.host && dedicatedServerIn(given) === context.known.host.spec.serverID;
  if (!given || given === providerID || isOtherSpelling) return;
  const message = `The provider ID of Node ${node.metadata.name} is not ${providerID}: correct its kubelet's --provider-id, and delete the Node`;
  warn(context, node, 'ProviderIDMismatch', message);
  throw new Waiting('NodeNotInitialized', message);
}

/** Undefined if it was not read this time. */
async function readIfAllowed<T>(
  scope: Context['scope'],
  reads: Allowance,
  read: () => Promise<T>,
): Promise<T | undefined> {
  try {
    return reads.waitMs > 0 ? undefined : await reads.count(read());
  } finally {
    scope.requeueAfter(Math.max(reads.waitMs, 1000));
  }
}

async function remove({ scope, workload }: Pick<Context, 'scope' | 'workload'>, { metadata }: Node): Promise<void> {
  await workload.client.delete(Node, metadata);
  scope.event('NodeDeleted', `Deleted the Node ${metadata.name}, since Hetzner no longer has its server`);
}

/** As in Kubernetes' own controller, a Node that is Ready is never deleted. */
async function removeIfGone(context: Context, node: Node): Promise<void> {
  const { scope, sources, known, state } = context;
  const isInDoubt = readinessOf(node) !== 'True';
  const isGone = isInDoubt && (await readIfAllowed(scope, state.reads, () => isConfirmedGone(sources, known)));
  if (isGone && scope.isActive) return remove(context, node);
  if (hasTaint(node, UNINITIALIZED_TAINT))
    throw new Waiting('NodeNotInitialized', `Hetzner does not list the server of ${known.name}`);
}

/** It costs a Robot request, so it is asked only while the kubelet is silent. Undefined: not asked this time. */
async function isDedicatedOff(context: Context, node: Node): Promise<boolean | undefined> {
  const { sources, known } = context;
  if (!known.host || readinessOf(node) !== 'Unknown') return false;
  const { client, budget } = await sources.robot();
  // Reboots in every cluster of the account need the same Robot rate limit, so half of it is left for them.
  const { serverID } = known.host.spec;
  return readIfAllowed(context.scope, context.state.reads, async () =>
    budget.hasHalfLeft('GET /reset') ? (await client.resetOptions(serverID)).isOff : undefined,
  );
}

/** In doubt, a Node keeps the addresses that it has. */
async function setAddresses(context: Context, node: Node, instance: Instance): Promise<Node> {
  const { scope, workload, sources, known, state } = context;
  const isNew = hasTaint(node, UNINITIALIZED_TAINT);
  const askedFor = node.metadata.annotations?.[PROVIDED_IP_ANNOTATION]?.split(',').map((text) => text.trim()) ?? [];
  const trusted = await trustedAddresses(sources, known, instance.addresses, askedFor.slice(0, 2));
  if ('unknown' in trusted) {
    if (isNew) throw new Waiting('NodeNotInitialized', trusted.unknown);
    return node;
  }
  const { addresses, refusals } = trusted;
  if (refusals.length > 0)
    warn(context, node, 'NodeIPRefused', `Left out the kubelet's --node-ip ${refusals.join('; ')}`);
  const unordered = (list: NodeAddress[] = []): string[] =>
    list.map(({ type, address }) => `${type} ${address}`).sort();
  if (isDeepStrictEqual(unordered(addresses), unordered(node.status?.addresses))) return node;
  if (state.corrections.waitMs > 0) {
    if (isNew)
      throw new Waiting('NodeNotInitialized', `${known.name} keeps changing its addresses`, state.corrections.waitMs);
    scope.requeueAfter(state.corrections.waitMs);
    return node;
  }
  const corrected = await workload.update(
    Node,
    node,
    (draft) => (draft.status = { ...draft.status, addresses }),
    'status',
  );
  state.corrections.charge();
  return corrected;
}

async function initialize({ workload }: Context, node: Node, { providerID, labels }: Instance): Promise<void> {
  await workload.update(Node, node, (draft) => {
    draft.spec.providerID ||= providerID;
    draft.metadata.labels = { ...draft.metadata.labels, ...labels };
    setTaint(draft, UNINITIALIZED_TAINT, false);
  });
  workload.events.send(node, { type: 'Normal', reason: 'Synced', message: `Initialised as ${providerID}` });
}
