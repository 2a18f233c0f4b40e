import { HCloudMachine } from '../../api/hcloud-machine.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { Store } from '../../operator/store.ts';

/**
 * A value for each machine, kept for as long as the machine exists. So a node cannot reset it by deleting its Node or
 * its CSRs.
 */
export class PerMachine<T> {
  readonly #values = new Map<string | undefined, T>();
  readonly #create: () => T;

  constructor(store: Store, create: () => T) {
    this.#create = create;
    for (const kind of [HCloudMachine, HetznerBareMetalMachine] as Resource[]) {
      store.cache(kind).onChange((_key, before, after) => after || this.#values.delete(before?.metadata.uid));
    }
  }

  of({ metadata: { uid } }: KubeObject): T {
    const value = this.#values.get(uid) ?? this.#create();
    this.#values.set(uid, value);
    return value;
  }
}
