import { createHash } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { Command } from 'commander';
import { type Logger, pino } from 'pino';
import { collectDefaultMetrics, Registry } from 'prom-client';
import { allControllers } from '../controllers/all.ts';
import { Accounts } from '../domain/accounts/accounts.ts';
import { Neighbours } from '../domain/accounts/neighbours.ts';
import { CACHING } from '../domain/clusters/caching.ts';
import { PREDICATE_READS, predicateFor } from '../domain/clusters/predicate.ts';
import { explain } from '../domain/failures/explain.ts';
import type { Settings } from '../domain/services.ts';
import { parseRegistryHosts } from '../hetzner/registry-login.ts';
import type { Endpoint } from '../hetzner/transport.ts';
import { KubeClient } from '../operator/client.ts';
import { isOnlyNodeCordoned } from '../operator/drain.ts';
import { serveMetrics, serveProbes } from '../operator/endpoints.ts';
import { EventRecorder } from '../operator/events.ts';
import { loadOwnKubeconfig } from '../operator/kubeconfig.ts';
import { LEASE_REQUEST_TIMEOUT_MS, LeaderElection } from '../operator/lease.ts';
import { aborted, fillCaches, runControllers } from '../operator/manager.ts';
import { RuntimeMetrics } from '../operator/metrics.ts';
import type { Runtime } from '../operator/scope.ts';
import { Secrets } from '../operator/secrets.ts';
import { Store } from '../operator/store.ts';
import { WorkloadClusters } from '../operator/workload-clusters.ts';
import { clock } from './clock.ts';
import { cloudEndpoint, robotEndpoint } from './endpoints.ts';
import { addFleetMetrics } from './fleet-metrics.ts';
import { leaderGauge, requestCounter } from './metrics.ts';
import { addRunFlags, type RunFlags } from './run-flags.ts';

/** The name of CAPH's Lease, so that CAPH and this operator never work at once during a take-over. */
const LEASE_NAME = 'hetzner.cluster.x-k8s.io';
const EVENT_COMPONENT = 'hetzner-controller';
/** Shorter than a pod's 30 s grace period. Exiting in mid-reconcile is safe, since every step can be repeated. */
const SHUTDOWN_GRACE_MS = 20_000;

export function runCommand(): Command {
  return addRunFlags(new Command('run').description('run the operator')).action(run);
}

async function run(flags: RunFlags): Promise<void> {
  const log = pino({
    level: flags.logLevel,
    base: undefined,
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level) => ({ level }) },
  });
  const signal = shutdownSignal(log);
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });

  const connection = await loadOwnKubeconfig(flags.kubeconfig);
  const client = new KubeClient(connection, clock);
  const lease = { namespace: flags.leaderElectNamespace || connection.namespace, name: leaseName(flags) };
  const leaseClient = new KubeClient({ ...connection, timeoutMs: LEASE_REQUEST_TIMEOUT_MS }, clock);
  const election = flags.leaderElect ? new LeaderElection(leaseClient, lease, log) : undefined;
  const stepDown = (): never => {
    log.error('Lost the Lease; exiting');
    process.exit(1);
  };

  const settings = settingsFrom(flags, {
    beforeWrite: () => election?.isLeader === false && stepDown(),
    onReply: replyRecorder(registry, log, flags.debugHcloudApiCalls),
  });
  if (settings.ociRegistryToken && !settings.ociRegistryHosts) {
    log.warn('OCI_REGISTRY_AUTH_TOKEN is sent to no registry: set OCI_REGISTRY_HOSTS to those that may have it');
  }
  const store = new Store(client, log, flags.namespace || undefined, CACHING);
  const accounts = new Accounts(settings, registry);
  const services = { settings, accounts, workloadClusters: new WorkloadClusters(), registry, store };
  const controllers = allControllers(services);
  const events = new EventRecorder(client, EVENT_COMPONENT, log);
  const predicate = predicateFor(flags.watchFilter);
  const metrics = new RuntimeMetrics(registry);
  const { isNeighbour } = new Neighbours(store);
  const secrets = new Secrets(store);
  const runtime: Runtime = { clock, store, secrets, events, log, metrics, predicate, isNeighbour, explain, signal };

  const leading = leaderGauge(registry);
  let isReady = false;
  const obstacle = async (): Promise<string | undefined> => {
    if (!isReady) return 'the caches are not filled yet';
    // That client gives up before the kubelet does.
    return (await isOnlyNodeCordoned(leaseClient)) ? "the cluster's only node is cordoned" : undefined;
  };
  if (flags.metricsBindAddress) await serveMetrics(flags.metricsBindAddress, registry);
  if (flags.healthProbeBindAddress) await serveProbes(flags.healthProbeBindAddress, obstacle);
  const start = async (): Promise<void> => {
    await fillCaches(runtime, controllers, PREDICATE_READS);
    isReady = true;
    await election?.acquire(signal, stepDown);
  };
  await Promise.race([aborted(signal), start()]);
  if (!signal.aborted) {
    log.info('Started');
    leading.set(1);
    addFleetMetrics(services, flags);
    await runControllers(runtime, controllers);
    await election?.resign();
  }
  log.info('Stopped');
  process.exit(0);
}

function shutdownSignal(log: Logger): AbortSignal {
  const shutdown = new AbortController();
  setMaxListeners(0, shutdown.signal);
  const stop = (): void => {
    log.info('Shutting down');
    shutdown.abort();
    void clock.sleep(SHUTDOWN_GRACE_MS).then(() => process.exit(0));
  };
  process.once('SIGTERM', stop).once('SIGINT', stop);
  return shutdown.signal;
}

/** Operators that split the work between them each have their own Lease. */
function leaseName({ namespace, watchFilter }: RunFlags): string {
  if (!namespace && !watchFilter) return LEASE_NAME;
  const share = createHash('sha256').update(`${namespace ?? ''}/${watchFilter ?? ''}`);
  return `${share.digest('hex').slice(0, 10)}.${LEASE_NAME}`;
}

function replyRecorder(registry: Registry, log: Logger, isVerbose: boolean): Endpoint['onReply'] {
  const requests = requestCounter(registry);
  return (reply) => {
    requests.inc({ api: reply.api, method: reply.method, status: reply.status });
    log[isVerbose ? 'info' : 'debug'](reply, 'Hetzner request');
  };
}

function settingsFrom(flags: RunFlags, hooks: Omit<Endpoint, 'url'>): Settings {
  return {
    clock,
    robot: { url: robotEndpoint(), ...hooks },
    cloud: { url: cloudEndpoint(), ...hooks },
    syncPeriodMs: flags.syncPeriod,
    rateLimitPauseMs: flags.rateLimit,
    rescueSshPort: flags.rescueSshPort,
    rebootTimeoutMs: flags.rebootTimeout,
    installTimeoutMs: flags.installTimeout,
    diskHealthIntervalMs: flags.diskHealthInterval,
    commandFolder: flags.commandFolder,
    preProvisionCommand: flags.preProvisionCommand || undefined,
    ociRegistryToken: process.env.OCI_REGISTRY_AUTH_TOKEN?.trim() || undefined,
    ociRegistryHosts: parseRegistryHosts(process.env.OCI_REGISTRY_HOSTS),
    isCsrApprovalDisabled: flags.disableCsrApproval,
    concurrency: {
      cluster: flags.hetznerclusterConcurrency,
      cloudMachine: flags.hcloudmachineConcurrency,
      bareMetalMachine: flags.hetznerbaremetalmachineConcurrency,
      host: flags.hetznerbaremetalhostConcurrency,
    },
  };
}
