import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import {
  candidateTerms,
  chooseLoadBalancer,
  loadBalancerLimitOf,
  tooManyLoadBalancers,
} from '../../domain/load-balancers/adoption.ts';
import { backendsOf, lookUpMachines, type Machines } from '../../domain/load-balancers/backends.ts';
import {
  concernsUs,
  type Ingress,
  type KubeService,
  wantsLoadBalancer,
} from '../../domain/load-balancers/kubernetes-service.ts';
import { type Membership, membershipOf } from '../../domain/load-balancers/membership.ts';
import { decideService } from '../../domain/load-balancers/service-decision.ts';
import { type Needs, wantsManagedCertificate } from '../../domain/load-balancers/service-needs.ts';
import { requestOf, type ServiceRequest } from '../../domain/load-balancers/service-request.ts';
import { triage } from '../../domain/load-balancers/service-triage.ts';
import { SERVICE_UID_LABEL } from '../../domain/ownership/labels.ts';
import { withLabel } from '../../hetzner/cloud/collection.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { NO_WATCH } from '../../hetzner/inventory.ts';
import { keyOf, type Secret } from '../../operator/objects.ts';
import { NotReady, Waiting } from '../../operator/outcomes.ts';
import type { Snapshot } from '../snapshot.ts';
import { projectOf } from './cloud.ts';
import { type Examination, remedyFor } from './examination.ts';
import type { Workload } from './workload.ts';

// What the built-in cloud provider would do with each Service, by the operator's own decisions and with no write.

const CHECK = 'Leaving HCCM';
const CARRY_OVER = "put HCCM's settings into spec.cloudProvider before the switch, as docs/how-to/leave-hccm.md shows";

interface Context {
  cluster: HetznerCluster;
  project: CloudProject;
  workload: Workload;
  membership: Membership;
  machines: Machines;
}

interface Preview {
  /** Completes the sentence "Service <name> would …". */
  outcome: string;
  /** Whether the Service would keep its load balancer or get a new one. Absent if it would have none. */
  balancer?: 'kept' | 'new';
  isUnchanged?: boolean;
  stall?: NotReady;
}

/** The cluster works as it is, so whatever would change is only a warning. */
export async function previewSwitch(
  exam: Examination,
  snapshot: Snapshot,
  workload: Workload,
  credentials: Secret,
): Promise<void> {
  const cluster = exam.objects.hetznerCluster;
  const { cloudProvider } = cluster.spec;
  const services = workload.services.filter(wantsLoadBalancer);
  if (cloudProvider?.mode === 'Builtin' || services.length === 0) return;
  const look = async (): Promise<void> => {
    const project = projectOf(exam, credentials);
    const uids = new Set(workload.services.filter(concernsUs).map(({ metadata }) => metadata.uid));
    const membership = membershipOf(snapshot, cluster, ({ labels }) => !uids.has(labels[SERVICE_UID_LABEL] ?? ''));
    const machines = await lookUpMachines(snapshot, project, cluster);
    const previews = new Map<KubeService, Preview>();
    for (const service of services) {
      const preview = previewOf({ cluster, project, workload, membership, machines }, service);
      previews.set(service, await preview.catch(refusal));
    }
    // Existing load balancers are adopted even beyond maxLoadBalancers.
    const kept = [...previews.values()].filter(({ balancer }) => balancer === 'kept').length;
    let room = loadBalancerLimitOf(cluster) - kept;
    for (const [service, preview] of previews)
      note(exam, service, preview.balancer === 'new' && room-- <= 0 ? refusal(tooManyLoadBalancers(cluster)) : preview);
  };
  await exam.attempt(CHECK, look, 'warning');
}

function refusal(error: unknown): Preview {
  if (!(error instanceof NotReady)) throw error;
  return { outcome: 'get no load balancer', stall: error };
}

function note(exam: Examination, { metadata }: KubeService, { outcome, isUnchanged, stall }: Preview): void {
  const message = `Service ${keyOf(metadata)} would ${outcome}`;
  if (stall)
    exam.note(
      CHECK,
      'warning',
      `${message}. It would report ${stall.reason}. ${stall.message}`,
      remedyFor(stall.reason),
    );
  else if (isUnchanged) exam.note(CHECK, 'ok', message);
  else exam.note(CHECK, 'warning', message, `if that is not wanted, ${CARRY_OVER}`);
}

async function previewOf(context: Context, service: KubeService): Promise<Preview> {
  const { cluster, project, workload, membership, machines } = context;
  const request = requestOf(cluster, service);
  const candidates = await project.loadBalancers.read(NO_WATCH, candidateTerms(request));
  const explain = (error: unknown): NotReady | undefined => (error instanceof NotReady ? error : undefined);
  const lookup = { watcher: NO_WATCH, project, cluster, explain };
  const verdict = await triage(lookup, request, async () => chooseLoadBalancer(membership, request, candidates));
  if (verdict === 'turned off') {
    const outcome = 'be left alone, since spec.cloudProvider.loadBalancers is false';
    return { outcome, isUnchanged: candidates.length === 0 };
  }
  if (verdict === 'served by another')
    return { outcome: 'be left alone, since another controller has given it an address', isUnchanged: true };
  if (!verdict.choice) return { outcome: 'get a new load balancer', balancer: 'new' };

  const { balancer, nameTaken } = verdict.choice;
  const needs = await withManagedCertificate(project, request, verdict.needs);
  const backends = backendsOf(machines, workload.nodes, request.annotations);
  const { changes, problems, ingress } = decideService(request, { ...needs, backends, nameTaken }, balancer);
  const listed = service.status?.loadBalancer?.ingress ?? [];
  const getsTargets = changes.some(({ reason }) => reason?.endsWith('AsTargetToLoadBalancer'));
  const steps = [
    ...changes.map(({ what }) => what),
    ...(listed.length > 0 && textOf(listed) !== textOf(ingress)
      ? [`list ${textOf(ingress)} in place of ${textOf(listed)}`]
      : []),
  ];
  return {
    outcome: `keep load balancer ${balancer.id}${steps.length > 0 ? `, and ${steps.join('; ')}` : ' as it is'}`,
    balancer: 'kept',
    isUnchanged: steps.length === 0,
    stall: problems.find(({ reason }) => reason !== 'NoTargets' || !getsTargets),
  };
}

async function withManagedCertificate(project: CloudProject, request: ServiceRequest, needs: Needs): Promise<Needs> {
  if (!wantsManagedCertificate(request) || !Array.isArray(needs.certificates)) return needs;
  const [managed] = await project.certificates.read(NO_WATCH, [
    withLabel(SERVICE_UID_LABEL, request.service.metadata.uid),
  ]);
  const isIssued = managed && !['pending', 'failed'].includes(managed.status?.issuance ?? '');
  const unissued = new Waiting('CertificateNotIssued', 'Its managed certificate has not been issued');
  return { ...needs, certificates: isIssued ? [managed.id] : unissued };
}

function textOf(ingress: Ingress[]): string {
  const texts = ingress.map(
    ({ ip, hostname, ipMode }) => `${ip ?? hostname ?? 'an empty host name'}${ipMode === 'Proxy' ? ' (Proxy)' : ''}`,
  );
  return texts.sort().join(', ') || 'no address';
}
