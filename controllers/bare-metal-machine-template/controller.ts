import { MachineDeployment } from '../../api/cluster-api.ts';
import type { HardwareDetails } from '../../api/hardware-details.ts';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { HetznerBareMetalMachineTemplate } from '../../api/hetzner-bare-metal-machine-template.ts';
import { allocatableMemory, CAPACITY_CONDITION, reportCapacity } from '../../domain/clusters/capacity.ts';
import { isSelected } from '../../domain/hosts/choice.ts';
import { architectureOf } from '../../domain/hosts/labels.ts';
import { checkSelector } from '../../domain/hosts/selector.ts';
import { hostStateOf } from '../../domain/hosts/state.ts';
import type { Controller } from '../../operator/controller.ts';
import { EVERYTHING } from '../../operator/indexes.ts';
import type { Scope } from '../../operator/scope.ts';

const CONDITION = 'CapacityKnown';

export const bareMetalMachineTemplateController: Controller<HetznerBareMetalMachineTemplate> = {
  name: 'hetznerbaremetalmachinetemplate',
  resource: HetznerBareMetalMachineTemplate,
  reads: [HetznerBareMetalHost, HetznerBareMetalMachine, MachineDeployment],
  conditions: [CONDITION, CAPACITY_CONDITION],
  reconcile,
};

/** Tells the autoscaler the least that a node would have, whichever host it gets. */
async function reconcile(scope: Scope<HetznerBareMetalMachineTemplate>): Promise<void> {
  const { template } = scope.object.spec;
  checkSelector(template.spec.hostSelector);
  const readings = scope
    .list(HetznerBareMetalHost, EVERYTHING, (host) => isSelected(host, template))
    .map((host) => hostStateOf(host).hardwareDetails ?? {})
    .filter(({ ramGB, cpu }) => ramGB && cpu?.threads);
  if (readings.length === 0) {
    Object.assign(scope.status, { capacity: undefined, nodeInfo: undefined });
    scope.setCondition(CAPACITY_CONDITION);
    const message = 'It selects no host whose hardware has been read';
    return scope.setCondition(CONDITION, { isTrue: false, reason: 'HardwareNotRead', message });
  }
  const least = (amountOf: (reading: HardwareDetails) => number | undefined): number =>
    Math.min(...readings.map((reading) => amountOf(reading) ?? 0));
  const gpuCount = least(({ gpus }) => gpus?.length);
  reportCapacity(scope, HetznerBareMetalMachine, {
    cpu: String(least(({ cpu }) => cpu?.threads)),
    memory: allocatableMemory(least(({ ramGB }) => ramGB) * 1000),
    ...(gpuCount > 0 && { 'nvidia.com/gpu': String(gpuCount) }),
  });
  const [architecture, another] = new Set(readings.map(architectureOf));
  scope.status.nodeInfo = { architecture: another ? undefined : architecture, operatingSystem: 'linux' };
  scope.setCondition(CONDITION, { isTrue: true, reason: 'Ready' });
}
