import assert from 'node:assert/strict';
import { Machine } from '../../../api/cluster-api.ts';
import type { HetznerBareMetalRemediation } from '../../../api/hetzner-bare-metal-remediation.ts';
import { CLUSTER_NAME_LABEL } from '../../../api/names.ts';
import { type Condition, conditionOf } from '../../../operator/conditions.ts';
import type { Kube } from '../kubernetes/kube.ts';
import { CLUSTER, infrastructure } from '../manifests.ts';
import { timestamp } from '../timestamp.ts';

const HOUR_MS = 3_600_000;

/** Plays Cluster API's part for one Machine, with its writes in the same order. */
export class HealthCheck {
  readonly name: string;
  readonly kube: Kube;
  readonly kind: typeof HetznerBareMetalRemediation;

  constructor(kube: Kube, kind: typeof HetznerBareMetalRemediation, name = 'worker') {
    this.name = name;
    this.kube = kube;
    this.kind = kind;
  }

  /** The conditions have had these states for `ageMs`. */
  async report(states: Record<string, string>, ageMs = HOUR_MS): Promise<void> {
    const conditions = Object.entries({ Paused: 'False', ...states }).map(([type, status]) => ({
      type,
      status,
      lastTransitionTime: timestamp(new Date(Date.now() - (type === 'Paused' ? HOUR_MS : ageMs))),
    }));
    await this.kube.patch(Machine, this.name, { status: { nodeRef: { name: this.name }, conditions } }, 'status');
  }

  /** Gives the Machine a MachineSet, which can replace it. */
  async own(): Promise<Machine> {
    const { apiVersion, metadata: machine } = await this.kube.until(
      Machine,
      this.name,
      (it) => it.metadata.ownerReferences,
    );
    const set = { apiVersion, kind: 'MachineSet', name: 'pool', uid: 'pool', controller: true };
    const owners = machine.ownerReferences?.filter(({ kind }) => kind !== set.kind) ?? [];
    return this.kube.patch(Machine, this.name, { metadata: { ownerReferences: [...owners, set] } });
  }

  async request(strategy?: object, metadata: object = {}): Promise<void> {
    const { apiVersion, metadata: machine } = await this.own();
    const ownerReferences = [{ apiVersion, kind: 'Machine', name: this.name, uid: machine.uid }];
    const labels = { [CLUSTER_NAME_LABEL]: CLUSTER };
    await this.kube.apply(
      infrastructure(this.kind.kind, this.name, { strategy }, { labels, ownerReferences, ...metadata }),
    );
  }

  async fail(strategy?: object): Promise<void> {
    await this.request(strategy);
    await this.report({ HealthCheckSucceeded: 'False', NodeHealthy: 'Unknown' });
  }

  async pass(): Promise<void> {
    await this.kube.delete(this.kind, this.name);
    await this.report({ HealthCheckSucceeded: 'True', NodeHealthy: 'True' });
    await this.kube.untilGone(this.kind, this.name);
  }

  untilReason(reason: string, type?: string): Promise<Condition> {
    return this.kube.untilReason(this.kind, this.name, reason, type);
  }

  async status(): Promise<HetznerBareMetalRemediation['status']> {
    return (await this.kube.get(this.kind, this.name)).status;
  }

  /** What a MachineSet and a KubeadmControlPlane look for. */
  async isHandedOver(): Promise<boolean> {
    const machine = await this.kube.get(Machine, this.name);
    return ['HealthCheckSucceeded', 'OwnerRemediated'].every((type) => conditionOf(machine, type)?.status === 'False');
  }

  /** Resolves to the cause. */
  async untilGivenUp(): Promise<string | undefined> {
    const { message } = await this.untilReason('WaitingForOwner');
    assert(await this.isHandedOver(), 'the Machine has not been handed to its owner');
    return message;
  }
}
