import type { Services } from '../domain/services.ts';
import type { AnyController } from '../operator/controller.ts';
import { bareMetalMachineController } from './bare-metal-machine/controller.ts';
import { bareMetalMachineTemplateController } from './bare-metal-machine-template/controller.ts';
import { cloudMachineController } from './cloud-machine/controller.ts';
import { cloudMachineTemplateController } from './cloud-machine-template/controller.ts';
import { cloudProviderController } from './cloud-provider/controller.ts';
import { clusterController } from './cluster/controller.ts';
import { natFailoverController } from './cluster/nat-failover.ts';
import { csrController } from './csr/controller.ts';
import { failoverController } from './failover/controller.ts';
import { hostController } from './host/controller.ts';
import { ipAddressController } from './ip-address/controller.ts';
import { ipRangeController } from './ip-range/controller.ts';
import { cloudRemediationController } from './remediation/cloud.ts';
import { dedicatedRemediationController } from './remediation/dedicated.ts';
import { secretController } from './secret/controller.ts';
import { volumesController } from './volumes/controller.ts';
import { workloadSecretController } from './workload-secret/controller.ts';

export function allControllers(services: Services): AnyController[] {
  return [
    clusterController(services),
    natFailoverController(services),
    failoverController(services),
    workloadSecretController(services),
    bareMetalMachineController(services),
    bareMetalMachineTemplateController,
    hostController(services),
    ipRangeController(services),
    ipAddressController,
    cloudMachineController(services),
    cloudMachineTemplateController(services),
    cloudRemediationController(services),
    dedicatedRemediationController(services),
    csrController(services),
    cloudProviderController(services),
    volumesController(services),
    secretController,
  ];
}
