import assert from 'node:assert/strict';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parse } from 'yaml';
import { HetznerCluster } from '../../../../api/hetzner-cluster.ts';
import { CORE_CRDS } from '../../../harness/cluster-api/crds.ts';
import { HybridCluster } from '../../../harness/hybrid.ts';
import type { ControlPlane } from '../../../harness/kubernetes/control-plane.ts';
import type { Kube } from '../../../harness/kubernetes/kube.ts';
import type { OperatorProcess } from '../../../harness/operator.ts';
import { Sandbox } from '../../../harness/sandbox.ts';
import type { Tenant } from '../../../harness/tenant.ts';
import { until } from '../../../harness/until.ts';
import { commandLinesOf } from '../../../harness/upgrade/command-line.ts';
import { manifestsOf } from '../../../harness/upgrade/manifests.ts';
import { metricsOf } from '../../../harness/upgrade/metrics.ts';
import type { Release } from '../../../harness/upgrade/releases.ts';
import type { Snapshot } from '../../../harness/upgrade/snapshot.ts';
import { storedStateOf, trimmed } from '../../../harness/upgrade/stored.ts';
import { ServiceAndFailover } from './features.ts';
import { HeldHost } from './held-host.ts';
import { POOL_SITUATIONS, PRE_PROVISION_COMMAND, SITUATIONS, type Situation } from './situations.ts';

interface Case {
  host: HeldHost;
  situation: Situation;
  resume?: () => unknown;
}

/** A hybrid cluster that the release builds, and that this checkout's build takes over. */
export class HandOver {
  readonly sandbox = new Sandbox();
  tenant!: Tenant;
  cluster!: HybridCluster;
  cases!: Case[];
  /** A namespace with the objects of the release's templates, which no Cluster owns. */
  templates!: Kube;
  features?: ServiceAndFailover;
  readonly release: Release;
  readonly #checkout: string;

  constructor(release: Release, checkout: string) {
    this.release = release;
    this.#checkout = resolve(checkout);
  }

  hostOf(name: string): HeldHost {
    return this.cases.find(({ host }) => host.name === name)?.host ?? assert.fail(`No host is held as ${name}`);
  }

  /** Runs the release until every host is held, and stops it. Resolves to what it offered and what it left. */
  async runRelease(): Promise<Snapshot> {
    const { sandbox } = this;
    const { namespace, hasProviderPoolsAndFailover: hasMore } = this.release;
    const program = [process.execPath, join(this.#checkout, 'dist/capi-hetzner.js')];
    await sandbox.start({ install: (plane) => this.#install(plane), hasWorkloadCluster: true, operator: false });
    const operator = await this.launch(program);
    const manifests = manifestsOf(this.#checkout);
    this.templates = (await sandbox.addTenant('templates')).kube;
    await this.templates.apply(manifests);

    const tenant = (this.tenant = await sandbox.addTenant(namespace));
    tenant.joinsUninitialized = hasMore;
    this.cluster = new HybridCluster(sandbox, tenant, 0);
    await this.cluster.apply(hasMore ? { cloudProvider: { mode: 'Builtin' } } : {});
    await this.cluster.untilReady();
    await this.cluster.untilCertified();
    this.cases = Object.entries({ ...SITUATIONS, ...(hasMore && POOL_SITUATIONS) }).map(([name, situation]) => ({
      host: new HeldHost(tenant, name),
      situation,
    }));
    await tenant.kube.apply(this.cases.map(({ host }) => host.manifest));
    await Promise.all(this.cases.map(async (one) => (one.resume = await one.situation.hold(one.host))));
    this.features = hasMore ? new ServiceAndFailover(sandbox, tenant) : undefined;
    const failoverClusters = this.features && [trimmed(HetznerCluster, await this.features.setUp())];

    const metrics = await metricsOf(operator);
    await operator.stop('SIGTERM');
    return {
      commandLines: await commandLinesOf(program),
      metrics,
      manifests,
      failoverClusters,
      ...(await storedStateOf(tenant)),
    };
  }

  /** As docs/how-to/install.md installs with kubectl: CRDs, RBAC and policies. */
  async applyConfig(checkout: string, { admin }: ControlPlane = this.sandbox.management): Promise<void> {
    await admin.kubectl(['apply', `--kustomize=${join(checkout, 'config/default')}`]);
    await admin.untilCrdsEstablished();
  }

  /** Either build gets the flags of the release's Deployment, but for where the sandbox has it listen. */
  async launch(program: string[]): Promise<OperatorProcess> {
    const deployment = parse(readFileSync(join(this.#checkout, 'config/default/deployment.yaml'), 'utf8'));
    const args: string[] = deployment.spec.template.spec.containers[0].args;
    const command = join(this.sandbox.surroundings.folder, 'pre-provision.sh');
    writeFileSync(command, PRE_PROVISION_COMMAND);
    const flags = [...args.filter((flag) => !flag.includes('-bind-address')), `--pre-provision-command=${command}`];
    const operator = await this.sandbox.launchOperator({ program, flags });
    await until('the Lease', () => operator.metric('capi_hetzner_leader'));
    return operator;
  }

  async #install(plane: ControlPlane): Promise<void> {
    const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: CORE_CRDS });
    await plane.admin.kubectl(['create', '--validate=false', '--filename=-'], list);
    await this.applyConfig(this.#checkout, plane);
    this.sandbox.superviseStandIn(plane);
  }
}
