import { Command } from 'commander';
import type { HetznerCluster } from '../api/hetzner-cluster.ts';
import { cloudTokenIn, robotLoginIn } from '../domain/accounts/accounts.ts';
import { clusterNameOf } from '../domain/clusters/owners.ts';
import { findNode } from '../domain/nodes/lookup.ts';
import { gatherFacts } from '../domain/trust/facts.ts';
import { type Decision, decide } from '../domain/trust/policy.ts';
import { namesAskedFor, parseRequest } from '../domain/trust/request.ts';
import { requestingNode, SigningRequest, signingCondition } from '../domain/trust/signing-request.ts';
import { type Sources, TRUST_READS } from '../domain/trust/sources.ts';
import { CloudProject } from '../hetzner/cloud/project.ts';
import { RobotAccount } from '../hetzner/robot/account.ts';
import { clock } from './clock.ts';
import { cloudEndpoint, robotEndpoint } from './endpoints.ts';
import { EXIT, outputOption, print, printable, table } from './output.ts';
import { Snapshot } from './snapshot.ts';

interface Flags {
  cluster?: string;
  namespace?: string;
  kubeconfig?: string;
  output: string;
}

interface Explanation {
  name: string;
  cluster: string;
  requester?: string;
  /** What the policy says on the facts of this moment. */
  decision: Decision['outcome'];
  message: string;
  items: Decision['items'];
  /** The decision that is already written on the CSR. */
  recorded?: { type: string; reason?: string; message?: string; isIssued: boolean };
}

const UNDECIDED = 3;
const EXIT_CODES = { approve: EXIT.ok, deny: EXIT.findings, pending: UNDECIDED, ignore: UNDECIDED };
/** Each source is read once, so any period will do that outlasts the command. */
const PERIOD_MS = 3_600_000;

const HELP = `
It reads the CSR from the workload cluster and the facts from the management cluster and Hetzner, and changes nothing.
The decision is the one that the facts give now; the one on the CSR, if any, is shown beside it.
Exit status: 0 approve, 2 deny, 3 pending or not ours to decide, 1 if it could not tell.`;

export function explainCsrCommand(): Command {
  return new Command('explain-csr')
    .description("show which source verifies each name and address in a kubelet's certificate request")
    .argument('<name>', 'the CertificateSigningRequest in the workload cluster')
    .option('--cluster <name>', "the Cluster (default: the namespace's only one)")
    .option('-n, --namespace <name>', 'of the Cluster (default: the current one)')
    .option('--kubeconfig <path>', 'the management cluster (default: KUBECONFIG)')
    .addOption(outputOption('table', 'json'))
    .addHelpText('after', HELP)
    .action(async (name: string, flags: Flags) => {
      const explanation = await explain(name, flags);
      print(flags.output, explanation, readable);
      process.exitCode = EXIT_CODES[explanation.decision];
    });
}

async function explain(name: string, flags: Flags): Promise<Explanation> {
  const snapshot = await Snapshot.take(flags, TRUST_READS);
  const hetznerCluster = snapshot.hetznerCluster(flags.cluster);
  const cluster = clusterNameOf(hetznerCluster) ?? hetznerCluster.metadata.name;
  const csr = await (await snapshot.connectToWorkload(cluster)).get(SigningRequest, { name });
  if (!csr) throw new Error(`cluster ${cluster} has no CSR ${name}: "kubectl get csr" there lists them`);

  const node = findNode(snapshot, hetznerCluster, requestingNode(csr.spec) ?? '');
  const request = parseRequest(csr.spec.request);
  const { facts, failures } =
    'unknown' in node
      ? { facts: node, failures: [] }
      : await gatherFacts(sourcesFrom(snapshot, hetznerCluster), node, namesAskedFor(request));
  const { outcome, message, items } = decide({
    spec: csr.spec,
    request,
    facts,
    isFresh: true,
    rules: hetznerCluster.spec.csrApproval,
  });
  if (outcome === 'pending' && failures.length > 0) throw failures[0];
  const condition = signingCondition(csr, 'Failed') ?? signingCondition(csr, 'Approved', 'Denied');
  const recorded = condition && {
    type: condition.type,
    reason: condition.reason,
    message: condition.message,
    isIssued: Boolean(csr.status?.certificate),
  };
  return { name, cluster, requester: csr.spec.username, decision: outcome, message, items, recorded };
}

function once<T>(compute: () => Promise<T>): () => Promise<T> {
  let computed: Promise<T> | undefined;
  return () => (computed ??= compute());
}

function sourcesFrom(snapshot: Snapshot, hetznerCluster: HetznerCluster): Sources {
  const reference = hetznerCluster.spec.hetznerSecretRef;
  const credentials = once(() => snapshot.secret(reference.name));
  const robotOptions = {
    clock,
    endpoint: { url: robotEndpoint() },
    syncPeriodMs: PERIOD_MS,
    rateLimitPauseMs: PERIOD_MS,
  };
  const cloudOptions = { clock, endpoint: { url: cloudEndpoint() }, syncPeriodMs: PERIOD_MS };
  return {
    hetznerCluster,
    reader: snapshot,
    robot: once(async () => new RobotAccount(robotLoginIn(await credentials(), reference), robotOptions)),
    cloud: once(async () => new CloudProject(cloudTokenIn(await credentials(), reference), cloudOptions)),
  };
}

const AFTER_A_DENIAL = "A denial is final, but the kubelet's next request will be approved. Restart it to get one now";

function readable({ name, cluster, requester, decision, message, items, recorded }: Explanation): string {
  const issuance = recorded?.type === 'Approved' ? `, ${recorded.isIssued ? 'issued' : 'not issued'}` : '';
  const summary = [
    `CSR:        ${name} in cluster ${cluster}`,
    `Requester:  ${requester}`,
    `Recorded:   ${recorded ? `${recorded.type}${issuance} (${recorded.reason})` : 'no decision'}`,
    `Decision:   ${decision}`,
    ...(decision === 'approve' ? [] : [`Reason:     ${message}`]),
    ...(decision === 'approve' && recorded?.type === 'Denied' ? [`Next:       ${AFTER_A_DENIAL}`] : []),
  ].map(printable);
  const rows = table(items, {
    type: ({ type }) => type,
    name: ({ value }) => value,
    vouched: ({ verdict }) => ({ vouched: 'yes', refused: 'no', open: 'not yet' })[verdict],
    source: ({ verdict, detail }) => (verdict === 'vouched' ? detail : ['none', detail].filter(Boolean).join(': ')),
  });
  return [...summary, ...(items.length > 0 ? ['', rows] : [])].join('\n');
}
