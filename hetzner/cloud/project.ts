import { createHash } from 'node:crypto';
import type { Clock } from '../../time/clock.ts';
import type { Endpoint } from '../transport.ts';
import { Actions } from './actions.ts';
import { CloudBudget } from './budget.ts';
import { IMAGE, type Image, SERVER_TYPE, type ServerType, SSH_KEY, type SshKey } from './catalogue.ts';
import { Certificates } from './certificates.ts';
import { Collection, type Connection } from './collection.ts';
import { Firewalls } from './firewalls.ts';
import { LoadBalancers } from './load-balancers.ts';
import { Networks } from './networks.ts';
import { PlacementGroups } from './placement-groups.ts';
import { PrimaryIPs } from './primary-ips.ts';
import { Servers } from './servers.ts';
import { CloudSession } from './session.ts';
import { Volumes } from './volumes.ts';

const DAY_MS = 86_400_000;

/** All that is shared by the users of one Cloud token. */
export class CloudProject {
  readonly budget: CloudBudget;
  /** Identifies the token without revealing it. */
  readonly tokenDigest: string;
  readonly session: CloudSession;
  readonly actions: Actions;
  readonly servers: Servers;
  readonly networks: Networks;
  readonly loadBalancers: LoadBalancers;
  readonly placementGroups: PlacementGroups;
  readonly firewalls: Firewalls;
  readonly certificates: Certificates;
  readonly volumes: Volumes;
  readonly primaryIPs: PrimaryIPs;
  // The catalogue is listed once a day. A reader that misses an entry asks for more with `notBefore` or `pollMs`.
  readonly sshKeys: Collection<SshKey>;
  readonly serverTypes: Collection<ServerType>;
  readonly images: Collection<Image>;
  readonly #connection: Connection;
  readonly #collections = new Map<unknown, unknown>();

  constructor(
    token: string,
    { endpoint, syncPeriodMs, clock }: { endpoint: Endpoint; syncPeriodMs: number; clock: Clock },
  ) {
    const budget = new CloudBudget(clock);
    const session = new CloudSession(endpoint, token, budget, syncPeriodMs, clock);
    const connection = { clock, session, budget, actions: new Actions(session, budget, clock), syncPeriodMs };
    const catalogue = { ...connection, syncPeriodMs: DAY_MS };
    this.tokenDigest = createHash('sha256').update(token).digest('hex').slice(0, 16);
    this.#connection = connection;
    this.budget = budget;
    this.session = session;
    this.actions = connection.actions;
    this.servers = this.collection(Servers);
    this.networks = this.collection(Networks);
    this.loadBalancers = this.collection(LoadBalancers);
    this.placementGroups = this.collection(PlacementGroups);
    this.firewalls = this.collection(Firewalls);
    this.certificates = this.collection(Certificates);
    this.volumes = this.collection(Volumes);
    this.primaryIPs = this.collection(PrimaryIPs);
    this.sshKeys = new Collection(catalogue, SSH_KEY);
    this.serverTypes = new Collection(catalogue, SERVER_TYPE);
    this.images = new Collection(catalogue, IMAGE);
  }

  /** The project's one collection of this class. A kind that only its own file uses needs no field above. */
  collection<C>(type: new (connection: Connection) => C): C {
    if (!this.#collections.has(type)) this.#collections.set(type, new type(this.#connection));
    return this.#collections.get(type) as C;
  }
}
