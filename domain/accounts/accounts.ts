import { createHash } from 'node:crypto';
import type { Registry } from 'prom-client';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { CloudProject } from '../../hetzner/cloud/project.ts';
import { CredentialsRejected } from '../../hetzner/errors.ts';
import { RobotAccount } from '../../hetzner/robot/account.ts';
import { LoginGuard } from '../../hetzner/robot/login-guard.ts';
import type { RobotLogin } from '../../hetzner/robot/session.ts';
import type { Endpoint } from '../../hetzner/transport.ts';
import { addGauge, type Sample } from '../../operator/metrics.ts';
import { keyOf, type Secret } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import type { Clock } from '../../time/clock.ts';
import { readProtectedSecret, requiredValue } from './secrets.ts';

type CredentialsRef = HetznerCluster['spec']['hetznerSecretRef'];

export interface AccountSettings {
  clock: Clock;
  robot: Endpoint;
  cloud: Endpoint;
  syncPeriodMs: number;
  rateLimitPauseMs: number;
}

interface Account {
  session: { forgetRejection(): void };
  budget: { remaining(): [allowance: string, requests: number][] };
}

export function robotLoginIn(secret: Secret, { key }: CredentialsRef): RobotLogin {
  return {
    user: requiredValue(secret, key.hetznerRobotUser, 'hetznerSecretRef.key.hetznerRobotUser'),
    password: requiredValue(secret, key.hetznerRobotPassword, 'hetznerSecretRef.key.hetznerRobotPassword'),
  };
}

export function cloudTokenIn(secret: Secret, { key }: CredentialsRef): string {
  return requiredValue(secret, key.hcloudToken, 'hetznerSecretRef.key.hcloudToken');
}

export function readCredentials(scope: BaseScope, reference: CredentialsRef): Promise<Secret> {
  return readProtectedSecret(scope, reference.name, 'hetznerSecretRef.name');
}

/** One account for each credential, whichever Secrets and clusters hold it. */
export class Accounts {
  readonly #settings: AccountSettings;
  /**
   * Never evicted: an account's request budget and its last 401 must be remembered even while nothing uses it. An idle
   * account sends no requests.
   */
  readonly #accounts = new Map<string, { account: Account; secretVersions: Map<string, bigint> }>();
  readonly #robotLogins: LoginGuard;
  readonly #lastSeen = new Map<string, { account: Account; api: string; secret: string }>();
  readonly #lastProjects = new Map<string, CloudProject>();

  constructor(settings: AccountSettings, registry: Registry) {
    this.#settings = settings;
    this.#robotLogins = new LoginGuard(settings.clock);
    const name = 'capi_hetzner_request_budget_remaining';
    const help = 'Requests that Hetzner would still accept, for the credentials last seen in a Secret.';
    addGauge(registry, { name, help, labelNames: ['api', 'secret', 'allowance'] }, () =>
      [...this.#lastSeen.values()].flatMap(({ account, api, secret }) =>
        account.budget.remaining().map(([allowance, left]): Sample => [{ api, secret, allowance }, left]),
      ),
    );
  }

  async robot(scope: BaseScope, reference: CredentialsRef): Promise<RobotAccount> {
    const secret = await readCredentials(scope, reference);
    const login = robotLoginIn(secret, reference);
    const { robot: endpoint, syncPeriodMs, rateLimitPauseMs, clock } = this.#settings;
    const create = (): RobotAccount =>
      new RobotAccount(login, { endpoint, syncPeriodMs, rateLimitPauseMs, clock, logins: this.#robotLogins });
    const account = this.#accountFor('Robot', `${login.user}:${login.password}`, secret, create);
    account.session.assertNotRejected();
    return account;
  }

  async cloud(scope: BaseScope, reference: CredentialsRef): Promise<CloudProject> {
    return this.#projectFor(scope, await readCredentials(scope, reference), reference);
  }

  /** The project of the token that the cluster's Secret held when it was last used. It reads nothing. */
  lastProjectOf({ metadata: { namespace }, spec }: HetznerCluster): CloudProject | undefined {
    const { name, key } = spec.hetznerSecretRef;
    return this.#lastProjects.get(`${keyOf({ namespace, name })} ${key.hcloudToken}`);
  }

  /**
   * The clusters whose own Cloud token can see this resource. A project has many tokens, so only Hetzner can tell. The
   * clusters may be other tenants', so their Secrets are read and not changed.
   */
  async withAccessTo(
    scope: BaseScope,
    clusters: HetznerCluster[],
    collectionOf: (project: CloudProject) => { has(id: number): boolean; reread(id: number): Promise<unknown> },
    id: number,
  ): Promise<HetznerCluster[]> {
    const found: HetznerCluster[] = [];
    for (const cluster of clusters) {
      const { metadata, spec } = cluster;
      const at = { namespace: metadata.namespace, name: spec.hetznerSecretRef.name };
      const secret = await scope.runtime.secrets.read(at, scope.watch);
      try {
        const collection = secret && collectionOf(this.#projectFor(scope, secret, spec.hetznerSecretRef));
        if (collection && (collection.has(id) || (await collection.reread(id)))) found.push(cluster);
      } catch (error) {
        // Its token is missing or refused.
        if (!(error instanceof Stalled || error instanceof CredentialsRejected)) throw error;
      }
    }
    return found;
  }

  #projectFor(scope: BaseScope, secret: Secret, reference: CredentialsRef): CloudProject {
    const token = cloudTokenIn(secret, reference);
    const { cloud: endpoint, syncPeriodMs, clock } = this.#settings;
    const project = this.#accountFor(
      'Cloud',
      token,
      secret,
      () => new CloudProject(token, { endpoint, syncPeriodMs, clock }),
    );
    this.#lastProjects.set(`${keyOf(secret.metadata)} ${reference.key.hcloudToken}`, project);
    scope.watch(project.session.retries);
    project.session.assertNotRejected();
    return project;
  }

  #accountFor<T extends Account>(api: string, credential: string, secret: Secret, create: () => T): T {
    const id = createHash('sha256').update(`${api} ${credential}`).digest('hex');
    const entry = this.#accounts.get(id) ?? { account: create(), secretVersions: new Map<string, bigint>() };
    this.#accounts.set(id, entry);
    const [key, version] = [keyOf(secret.metadata), BigInt(secret.metadata.resourceVersion)];
    const seen = entry.secretVersions.get(key) ?? version;
    if (version > seen) entry.account.session.forgetRejection();
    if (version >= seen) entry.secretVersions.set(key, version);
    this.#lastSeen.set(`${api} ${key}`, { account: entry.account, api, secret: key });
    return entry.account as T;
  }
}
