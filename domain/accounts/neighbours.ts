import { createHash } from 'node:crypto';
import { Namespace } from '../../api/cluster-api.ts';
import { DEFAULT_ROBOT_KEYS, HetznerCluster } from '../../api/hetzner-cluster.ts';
import { MOVE_LABEL } from '../../api/names.ts';
import { defineIndex, EVERYTHING, type Lookup } from '../../operator/indexes.ts';
import { type KubeObject, keyOf, type ObjectName, type Resource, Secret } from '../../operator/objects.ts';
import { Undecided } from '../../operator/outcomes.ts';
import type { Runtime } from '../../operator/scope.ts';
import { SecretIndex, secretText } from '../../operator/secrets.ts';
import { Notifier } from '../../operator/source.ts';
import type { Store } from '../../operator/store.ts';

// Two namespaces are neighbours if they hold the same Robot login. Only then can they mean the same server, vSwitch
// or failover address. A tenant can write any spec, status or annotation, so nothing but a Secret shows that.
// Robot is never asked: a failed login on another's behalf would bring the operator closer to being locked out.

const RETRY_MS = 200;

/** Where in a Secret a login may be. */
type LoginKeys = typeof DEFAULT_ROBOT_KEYS;

interface Logins {
  /** Digests of earlier logins are kept, so two namespaces stay neighbours while only one has the new password. */
  digests: Set<string>;
  /** The version of each Secret that has been read or is being read, by its name and keys. */
  versions: Map<string, string>;
  readsInFlight: number;
  hasFailedRead: boolean;
  wasEverComplete: boolean;
  additions: Notifier;
}

/**
 * Secrets that a cluster has used, found by the move label, which stays on them. They count because an address object
 * may outlast its cluster, or arrive before it during `clusterctl move`.
 */
const onceUsed = defineIndex<Secret>(({ metadata }) => metadata.labels?.[MOVE_LABEL])('');

function digestOfLogin(secret: Secret, keys: LoginKeys): string | undefined {
  const login = [keys.hetznerRobotUser, keys.hetznerRobotPassword].map((key) => secretText(secret, key)?.trim());
  return login.every(Boolean) ? createHash('sha256').update(JSON.stringify(login)).digest('hex') : undefined;
}

/** A namespace's Secrets are first read when one of its objects names what an object of another names too. */
export class Neighbours {
  readonly #store: Store;
  readonly #byNamespace = new Map<string, Logins>();

  constructor(store: Store) {
    this.#store = store;
    const refresh = (_key: string, before?: KubeObject, after?: KubeObject): void => {
      const namespace = (after ?? before)?.metadata.namespace ?? '';
      const logins = this.#byNamespace.get(namespace);
      if (logins) this.#readNews(namespace, logins);
    };
    store.cache(HetznerCluster).onChange(refresh);
    store.cache(SecretIndex).onChange(refresh);
    // The next namespace of that name may be another tenant's.
    store.cache(Namespace).onChange((_key, before, after) => {
      if (!before || before.metadata.uid === after?.metadata.uid) return;
      const logins = this.#byNamespace.get(before.metadata.name);
      this.#byNamespace.delete(before.metadata.name);
      logins?.additions.notify();
    });
  }

  readonly isNeighbour: Runtime['isNeighbour'] = (own, other, watch) => {
    const [ours, theirs] = [this.#loginsOf(own), this.#loginsOf(other)];
    for (const { additions } of [ours, theirs]) watch(additions.source);
    if ([...ours.digests].some((digest) => theirs.digests.has(digest))) return true;
    // Only the first read of the other's Secrets is waited for, or it could hold us up by changing them in a loop.
    if (ours.readsInFlight === 0 && !ours.hasFailedRead && theirs.wasEverComplete) return false;
    throw new Undecided('CheckingOtherNamespace', 'Checking whether another namespace has this Robot login', RETRY_MS);
  };

  #loginsOf(namespace: string): Logins {
    const known = this.#byNamespace.get(namespace);
    const logins = known ?? {
      digests: new Set(),
      versions: new Map(),
      readsInFlight: 0,
      hasFailedRead: false,
      wasEverComplete: false,
      additions: new Notifier(),
    };
    this.#byNamespace.set(namespace, logins);
    if (!known || logins.hasFailedRead) this.#readNews(namespace, logins);
    return logins;
  }

  #readNews(namespace: string, logins: Logins): void {
    const list = <T extends KubeObject>(resource: Resource<T>, lookup: Lookup<T>): T[] =>
      this.#store.cache(resource).index(lookup).list(namespace, lookup.key);
    const references = [
      ...list(HetznerCluster, EVERYTHING).map(({ spec }) => spec.hetznerSecretRef),
      ...list(SecretIndex, onceUsed).map(({ metadata: { name } }) => ({ name, key: DEFAULT_ROBOT_KEYS })),
    ];
    logins.hasFailedRead = false;
    for (const { name, key } of references) void this.#read(logins, { namespace, name }, key);
    logins.wasEverComplete ||= logins.readsInFlight === 0;
  }

  async #read(logins: Logins, name: ObjectName, keys: LoginKeys): Promise<void> {
    const version = this.#store.cache(SecretIndex).get(keyOf(name))?.metadata.resourceVersion;
    const place = JSON.stringify([name.name, keys.hetznerRobotUser, keys.hetznerRobotPassword]);
    if (!version || logins.versions.get(place) === version) return;
    logins.versions.set(place, version);
    logins.readsInFlight++;
    try {
      const secret = await this.#store.client.get(Secret, name);
      const digest = secret && digestOfLogin(secret, keys);
      if (!digest || logins.digests.has(digest)) return;
      logins.digests.add(digest);
      logins.additions.notify();
    } catch {
      // The next call of `isNeighbour` reads the Secret again.
      logins.versions.delete(place);
      logins.hasFailedRead = true;
    } finally {
      logins.readsInFlight--;
      logins.wasEverComplete ||= logins.readsInFlight === 0 && !logins.hasFailedRead;
    }
  }
}
