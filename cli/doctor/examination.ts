import { posix } from 'node:path';
import type { Cluster, Machine } from '../../api/cluster-api.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HCloudMachineTemplate } from '../../api/hcloud-machine-template.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import type { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import type { HetznerBareMetalMachineTemplate } from '../../api/hetzner-bare-metal-machine-template.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { HetznerIPRange } from '../../api/hetzner-ip-range.ts';
import { isStallReason, REASONS } from '../../api/reasons/all.ts';
import { KubeService } from '../../domain/load-balancers/kubernetes-service.ts';
import { CredentialsRejected, HetznerError, RateLimited } from '../../hetzner/errors.ts';
import type { KubeClient } from '../../operator/client.ts';
import { type Condition, conditionOf } from '../../operator/conditions.ts';
import { keyOf, Secret } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Reconciled } from '../../operator/scope.ts';
import { clock } from '../clock.ts';

export interface Finding {
  check: string;
  result: 'ok' | 'warning' | 'problem';
  message: string;
  cure?: string;
}

/** A cluster's objects. `hosts` are its own and the free ones. */
export interface Objects {
  hetznerCluster: HetznerCluster;
  cluster?: Cluster;
  machines: Machine[];
  cloudMachines: HCloudMachine[];
  cloudTemplates: HCloudMachineTemplate[];
  dedicatedMachines: HetznerBareMetalMachine[];
  dedicatedTemplates: HetznerBareMetalMachineTemplate[];
  remediations: Reconciled[];
  hosts: HetznerBareMetalHost[];
  ranges: HetznerIPRange[];
}

export const SPARE_BUDGET = 'wait for it to refill, and slow down other programs that use these credentials';

const REMEDY_FOR_CREDENTIALS = {
  Cloud: 'create a Read & Write token in the Hetzner Console, and store it in the Secret',
  Robot: 'store the webservice user, not the account login; three failed logins lock this address out for ten minutes',
};

/** A wait that lasts longer is a problem. It is as long as Cluster API gives a Node to start, by default. */
const PATIENCE_MINUTES = 10;

export function minutesSince(time: string): number {
  return Math.floor(clock.since(time) / 60_000);
}

export function resultOfWait(since: string): Finding['result'] {
  return minutesSince(since) >= PATIENCE_MINUTES ? 'problem' : 'warning';
}

/** For a condition that is False. */
function resultOf({ reason, lastTransitionTime }: Condition): Finding['result'] {
  return isStallReason(reason) ? 'problem' : resultOfWait(lastTransitionTime);
}

/** What the reference of reasons says, with its links spelt out. */
export function remedyFor(reason: string | undefined): string | undefined {
  const remedy = REASONS.find(({ name }) => name === reason)?.remedy;
  return remedy?.replaceAll(
    /\[(.+?)\]\((.+?)\)/g,
    (_all, text, page) => `${text} (${posix.join('docs/reference', page)})`,
  );
}

function explain(error: unknown): [message: string, remedy?: string] {
  if (error instanceof Stalled) return [error.message, remedyFor(error.reason)];
  if (error instanceof CredentialsRejected) return [error.message, REMEDY_FOR_CREDENTIALS[error.api]];
  if (error instanceof RateLimited) return [`${error.api}'s request budget is spent`, SPARE_BUDGET];
  if (error instanceof HetznerError)
    return [error.message, `check that this machine reaches ${error.api}, and try again`];
  throw error;
}

/** What is being looked at, and what has been found so far. */
export class Examination {
  readonly findings: Finding[] = [];
  readonly objects: Objects;
  readonly #client: KubeClient;

  constructor(client: KubeClient, objects: Objects) {
    this.#client = client;
    this.objects = objects;
  }

  /** Runs a check with the operator's own code. What stalls the operator is noted, and gives undefined. */
  async attempt<T>(
    check: string,
    look: () => Promise<T>,
    failure: Finding['result'] = 'problem',
  ): Promise<T | undefined> {
    try {
      return await look();
    } catch (error) {
      this.note(check, failure, ...explain(error));
      return undefined;
    }
  }

  note(check: string, result: Finding['result'], message: string, remedy?: string): void {
    this.findings.push({ check, result, message, cure: remedy });
  }

  async secret(name: string, field: string): Promise<Secret> {
    const { namespace } = this.objects.hetznerCluster.metadata;
    const secret = await this.#client.get(Secret, { namespace, name });
    if (!secret) throw new Stalled('SecretNotFound', `Secret ${name} does not exist: create it, or correct ${field}`);
    if (secret.metadata.deletionTimestamp) {
      this.note(
        'Secrets',
        'warning',
        `Secret ${name} is being deleted`,
        `copy it to a new name, and set ${field} to that`,
      );
    }
    return secret;
  }

  /** Reports an object's condition if it is False. With no `result`, a stall or a long wait is a problem. */
  relayCondition(check: string, object: Reconciled, type: string, result?: Finding['result']): void {
    const condition = conditionOf(object, type);
    if (condition?.status !== 'False') return;
    const { name, namespace } = object.metadata;
    const isElsewhere = object.kind === KubeService.kind;
    const subject = `${object.kind} ${isElsewhere ? keyOf(object.metadata) : name}`;
    const remedy = remedyFor(condition.reason) ?? `see kubectl describe -n ${namespace} ${object.kind} ${name}`;
    this.note(
      check,
      result ?? resultOf(condition),
      `${subject} reports ${condition.reason}. ${condition.message}`,
      remedy,
    );
  }
}
