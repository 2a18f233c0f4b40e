import type { Cache } from './cache.ts';
import { hasCode } from './client.ts';
import { keyOf, type ObjectName, Secret, versionOf } from './objects.ts';
import { RefCounted } from './ref-counted.ts';
import type { Source } from './source.ts';
import type { CachedResource, Store } from './store.ts';

/** Every Secret's name and version. Annotations are dropped: `kubectl apply` keeps a copy of the data in one. */
export const SecretIndex: CachedResource<Secret> = {
  ...Secret,
  caching: {
    metadataOnly: true,
    trim: ({ apiVersion, kind, metadata: { annotations: _annotations, ...metadata } }) => ({
      apiVersion,
      kind,
      metadata,
    }),
  },
};

/** The text under `key`, exactly as stored. */
export function secretText(secret: Secret, key: string): string | undefined {
  const encoded = secret.data?.[key];
  return encoded === undefined ? undefined : Buffer.from(encoded, 'base64').toString();
}

interface Held {
  version?: bigint;
  read?: Promise<Secret | undefined>;
}

/** Holds a Secret's data only while some object's last reconcile has read it. */
export class Secrets {
  readonly #store: Store;
  readonly #index: Cache<Secret>;
  readonly #held = new RefCounted<Held>();

  constructor(store: Store) {
    this.#store = store;
    this.#index = store.cache(SecretIndex);
  }

  async read(name: ObjectName, watch: (source: Source) => void): Promise<Secret | undefined> {
    const key = keyOf(name);
    watch(this.#index.changesTo(key));
    const listed = this.#index.get(key);
    if (!listed) return undefined;
    const held = this.#held.use(key, () => ({}), watch);
    if (held.version !== versionOf(listed)) {
      held.version = versionOf(listed);
      held.read = this.#store.client.get(Secret, name).catch((error: unknown) => {
        held.version = undefined;
        throw error;
      });
    }
    return held.read;
  }

  /** Changes labels, finalizers or owners. Many objects share a Secret, so conflicts between them are expected. */
  async updateMetadata(name: ObjectName, change: (draft: Secret) => void): Promise<void> {
    const listed = this.#index.get(keyOf(name));
    try {
      if (listed) await this.#store.update(SecretIndex, listed, change);
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
      const current = await this.#store.client.get(Secret, name);
      if (current) await this.#store.update(SecretIndex, current, change);
    }
  }
}
