import assert from 'node:assert/strict';
import { PersistentVolume, volumeIDOf } from '../../../domain/volumes/objects.ts';
import type { SimulatedServer, SimulatedVolume } from '../../harness/cloud/model.ts';
import type { VolumeFixture } from '../../harness/fixtures/volumes.ts';
import { Pod } from '../../harness/kubernetes/storage.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { NAMESAKE } from './bystanders.ts';
import type { Step } from './steps.ts';

export function claimNameOf({ labels }: SimulatedVolume): string | undefined {
  return labels['pvc-name'];
}

/** What holds for a cluster's volumes at every moment. */
export class VolumeInvariants {
  /** A namesake cluster's volume. It is attached to nothing, so Hetzner would refuse no write. */
  readonly bystander: SimulatedVolume;
  readonly #fixture: VolumeFixture;
  readonly #stranger: Tenant;
  readonly #violations = new Set<string>();
  /** By the claim's name, the volume that Hetzner has finished for it. */
  readonly #volumeIDs = new Map<string, number>();

  constructor(fixture: VolumeFixture, stranger: Tenant) {
    const { volumes } = fixture.tenant.cloud;
    this.#fixture = fixture;
    this.#stranger = stranger;
    this.bystander = volumes.add({ name: 'bystander', labels: { ...NAMESAKE, 'capi.syself.com/role': 'volume' } });
    volumes.onDetach = (volume, server) =>
      void this.#checkDetach(volume, server).catch((error: Error) => this.#violations.add(error.message));
  }

  /** A delete is judged as it is sent, whatever fault it then meets. */
  async checkBefore({ name }: Step): Promise<void> {
    const id = Number(/^DELETE \/volumes\/(\d+)/.exec(name)?.[1]);
    if (!this.#fixture.tenant.cloud.volumes.all.has(id)) return;
    const owners = (await this.#fixture.workload.client.list(PersistentVolume)).filter((one) => volumeIDOf(one) === id);
    const states = owners.map(({ spec, status }) => `${status?.phase} with ${spec.persistentVolumeReclaimPolicy}`);
    if (states.join() === 'Released with Delete') return;
    this.#violations.add(`volume ${id} was deleted, and its PersistentVolume was ${states.join() || 'missing'}`);
  }

  /** Call after every step. */
  observe(): void {
    const { cloud } = this.#fixture.tenant;
    for (const volume of cloud.volumes.list) {
      const name = claimNameOf(volume);
      if (!name) continue;
      if (volume.status === 'available' && !this.#volumeIDs.has(name)) this.#volumeIDs.set(name, volume.id);
      const hasTwin = cloud.volumes.list.some((other) => other !== volume && claimNameOf(other) === name);
      if (hasTwin || (this.#volumeIDs.get(name) ?? volume.id) !== volume.id)
        this.#violations.add(`the claim ${name} got a second volume`);
    }
    for (const { line } of cloud.writes.filter(({ path }) => path.split('/').includes(String(this.bystander.id))))
      this.#violations.add(`${line} was sent for another cluster's volume`);
    for (const { line } of this.#stranger.cloud.writes) this.#violations.add(`${line} was sent to another project`);
  }

  get areKept(): boolean {
    return this.#violations.size === 0;
  }

  assertKept(): void {
    this.observe();
    assert(this.areKept, [...this.#violations].join('; '));
  }

  /** A pod that is terminating counts too. */
  async #checkDetach(volume: SimulatedVolume, server: SimulatedServer): Promise<void> {
    if (server.status !== 'running' || !this.#fixture.tenant.cloud.servers.all.has(server.id)) return;
    const user = (await this.#fixture.workload.list(Pod)).find(
      ({ spec }) =>
        spec.nodeName === server.name &&
        spec.volumes?.some(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName === claimNameOf(volume)),
    );
    if (user) this.#violations.add(`volume ${volume.id} was detached from ${server.name} under ${user.metadata.name}`);
  }
}
