import {
  KubeService,
  SERVICE_CONDITION,
  SERVICE_FINALIZER,
  wantsLoadBalancer,
} from '../../domain/load-balancers/kubernetes-service.ts';
import type { Warning } from '../../domain/load-balancers/service-spec.ts';
import { SERVICE_UID_LABEL, serviceLabels } from '../../domain/ownership/labels.ts';
import type { Owner } from '../../domain/ownership/lifecycle.ts';
import { SERVICE_TOPIC } from '../../domain/resources/service-load-balancer.ts';
import { type WorkloadContext, type WorkloadPolicy, WorkloadScope } from '../../domain/resources/workload-scope.ts';
import { type Labels, withLabel } from '../../hetzner/cloud/collection.ts';
import type { Term } from '../../hetzner/inventory.ts';
import { type ConditionState, conditionOf, mergeConditions } from '../../operator/conditions.ts';
import { addFinalizer } from '../../operator/objects.ts';
import { RefCounted } from '../../operator/ref-counted.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { Notifier } from '../../operator/source.ts';
import { assertNoOtherProvider } from './other-provider.ts';

/**
 * A change takes about four requests. A workload cluster can make a target necessary only by a removal or a new load
 * balancer, which have no priority, so it cannot drain the budget that way.
 */
export const SERVICE_POLICY: WorkloadPolicy = {
  topic: SERVICE_TOPIC,
  ofCluster: { changes: [200, 10_000], failures: [200, 10_000] },
  ofObject: { changes: [60, 30_000], failures: [100, 15_000] },
  assertNoOtherController: assertNoOtherProvider,
};

const roomNotifiers = new RefCounted<Notifier>();

/** Wakes the Services that wait because the cluster has reached `maxLoadBalancers`. */
export function roomOf(scope: BaseScope): Notifier {
  return roomNotifiers.use(scope.object.metadata.uid, () => new Notifier(), scope.watch);
}

/** One Service during one reconcile. */
export class ServiceScope extends WorkloadScope<KubeService> {
  readonly warnings: Warning[] = [];

  constructor(context: WorkloadContext, service: KubeService) {
    super(context, SERVICE_POLICY, KubeService, service);
  }

  get service(): KubeService {
    return this.object;
  }

  /** On its load balancer and its managed certificate. */
  get labels(): Labels {
    return { ...serviceLabels(this.cluster), [SERVICE_UID_LABEL]: this.service.metadata.uid };
  }

  get term(): Term {
    return withLabel(SERVICE_UID_LABEL, this.service.metadata.uid);
  }

  protected get request(): unknown {
    return [this.service.metadata.annotations, this.service.spec];
  }

  override async openCloud(): Promise<Owner> {
    const owner = await super.openCloud((draft) => wantsLoadBalancer(draft) && addFinalizer(draft, SERVICE_FINALIZER));
    const beforeClaim = async (): Promise<void> => {
      await owner.beforeClaim?.();
      // Unlike our finalizer and annotation, the condition survives a `kubectl replace` of the Service.
      if (conditionOf(this.service, SERVICE_CONDITION)) return;
      await this.setCondition({ isTrue: false, reason: 'WaitingForHetzner', message: 'Setting up the load balancer' });
    };
    return { ...owner, beforeClaim };
  }

  setCondition(state: ConditionState): Promise<void> {
    return this.update((draft) => {
      const states = new Map([[SERVICE_CONDITION, state]]);
      const conditions = mergeConditions(this.owner.clock, draft.status?.conditions ?? [], states, undefined);
      draft.status = { ...draft.status, conditions };
    }, 'status');
  }
}
