import { rmSync } from 'node:fs';
import { Machine } from '../../../api/cluster-api.ts';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import {
  ACCEPT_SERVER_NAME_ANNOTATION,
  KEEP_NODE_ANNOTATION,
  PERMANENT_ERROR_ANNOTATION,
  RELEASE_ANNOTATION,
  REMEDIATE_MACHINE_ANNOTATION,
  WIPE_DISK_ANNOTATION,
} from '../../../api/names.ts';
import { CREATED_VSWITCH_ANNOTATION } from '../../../api/vswitch.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import type { Reconciled } from '../../../operator/scope.ts';
import type { DedicatedServer } from '../../harness/dedicated/server.ts';
import type { HybridCluster } from '../../harness/hybrid.ts';
import { CLUSTER, hostName, wwnOf } from '../../harness/manifests.ts';
import type { Invariants } from './invariants.ts';

function reasonOf(object: Reconciled | undefined): string | undefined {
  const ready = object && conditionOf(object, 'Ready');
  return ready?.observedGeneration === object?.metadata.generation ? ready?.reason : undefined;
}

/** Takes the way on that the manual gives for each stall, and never gives a running node up. */
export class Administrator {
  readonly #hybrid: HybridCluster;
  readonly #invariants: Invariants;
  readonly #log: string[];

  constructor(hybrid: HybridCluster, invariants: Invariants, log: string[]) {
    this.#hybrid = hybrid;
    this.#invariants = invariants;
    this.#log = log;
  }

  async attend(isDeleting: boolean): Promise<void> {
    for (const server of this.#hybrid.servers) await this.#attendTo(server);
    await this.#attendToCluster();
    await this.#nameServers();
    if (!isDeleting) await this.#replaceMachines();
  }

  async #attendToCluster(): Promise<void> {
    const { kube, robot } = this.#hybrid.tenant;
    const [reason, { vSwitchID = 0 }] = [reasonOf(await kube.find(HetznerCluster, CLUSTER)), this.#invariants];
    const members = robot.vSwitches.all.get(vSwitchID)?.members;
    if (reason === 'VSwitchAmbiguous') {
      this.#log.push('the administrator names the vSwitch');
      await kube.annotate(HetznerCluster, CLUSTER, CREATED_VSWITCH_ANNOTATION, String(vSwitchID));
    } else if (reason === 'VSwitchInUse' && this.#invariants.hasLostRecords && members?.size) {
      this.#log.push('the administrator ends the memberships whose record was lost');
      members.clear();
    }
  }

  /** A cloud machine that was lost while its server was being created no longer knows that it asked for one. */
  async #nameServers(): Promise<void> {
    const { kube } = this.#hybrid.tenant;
    for (const machine of await kube.list(HCloudMachine)) {
      if (reasonOf(machine) !== 'ServerNotOwned') continue;
      const [providerID] = /hcloud:\/\/\d+/.exec(conditionOf(machine, 'Ready')?.message ?? '') ?? [];
      this.#log.push(`the administrator gives ${machine.metadata.name} the provider ID ${providerID}`);
      await kube.patch(HCloudMachine, machine.metadata.name, { spec: { providerID } });
    }
  }

  /** As a MachineHealthCheck and a MachineSet would. */
  async #replaceMachines(): Promise<void> {
    const { tenant, cloudMachines, dedicatedMachines } = this.#hybrid;
    const machines = await tenant.kube.list(Machine);
    for (const { metadata } of machines) {
      const isGivenUp = metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION] !== undefined;
      if (!isGivenUp || metadata.deletionTimestamp) continue;
      this.#invariants.checkMayBeGivenUp(metadata.name);
      this.#invariants.expectReplacement(metadata.name);
      this.#log.push(`the administrator replaces ${metadata.name}`);
      await tenant.kube.delete(Machine, metadata.name);
    }
    if (machines.length < cloudMachines.length + dedicatedMachines.length) await this.#hybrid.applyAgain();
  }

  async #attendTo(server: DedicatedServer): Promise<void> {
    const { kube } = this.#hybrid.tenant;
    const name = hostName(server.listing);
    const [host, machines] = [await kube.get(HetznerBareMetalHost, name), await kube.list(HetznerBareMetalMachine)];
    const annotate = async (annotations: Record<string, string | null>): Promise<void> => {
      const present = host.metadata.annotations ?? {};
      if (Object.entries(annotations).every(([key, value]) => (present[key] ?? null) === value)) return;
      this.#log.push(`the administrator answers ${reasonOf(host)} on ${name} with ${Object.keys(annotations).join()}`);
      const { resourceVersion } = host.metadata;
      await kube.patch(HetznerBareMetalHost, name, { metadata: { annotations, resourceVersion } });
    };
    const reason = reasonOf(host);
    const consumer = machines.find(({ metadata }) => metadata.name === host.spec.consumerRef?.name);
    const owner = machines.find(({ metadata }) => metadata.name === this.#invariants.machineRunningOn(server));

    if (reason === 'HostRecordOutdated' || reason === 'ServerInUse' || reasonOf(owner) === 'HostLost') {
      await annotate({ [KEEP_NODE_ANNOTATION]: '' });
    } else if (owner) {
      // Nothing else may be needed for a running node.
    } else if (reason === 'WaitingForMachine' && (!consumer || reasonOf(consumer) === 'HostHeldByPredecessor')) {
      await annotate({ [RELEASE_ANNOTATION]: '' });
    } else if (reason === 'ServesAnotherCluster') {
      await annotate({
        [ACCEPT_SERVER_NAME_ANNOTATION]: server.listing.name,
        [WIPE_DISK_ANNOTATION]: wwnOf(server.listing),
        [PERMANENT_ERROR_ANNOTATION]: null,
      });
    } else if (reason === 'CleanUpFailed' && !host.spec.consumerRef) {
      await server.powerOff();
      for (const part of ['root', 'signature']) {
        rmSync(`${server.disk(wwnOf(server.listing))}/${part}`, { recursive: true, force: true });
      }
      await annotate({ [PERMANENT_ERROR_ANNOTATION]: null });
    }
  }
}
