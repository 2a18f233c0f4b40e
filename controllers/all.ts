import type { AnyController } from '../operator/controller.ts';
import { cloudMachineController } from './cloud-machine/controller.ts';
import { cloudMachineTemplateController } from './cloud-machine-template/controller.ts';
import { clusterController } from './cluster/controller.ts';
import { csrController } from './csr/controller.ts';
import { ipAddressController } from './ip-address/controller.ts';
import { ipRangeController } from './ip-range/controller.ts';
import { secretController } from './secret/controller.ts';

import type { Services } from './shared/services.ts';

export function allControllers(services: Services): AnyController[] {
  return [
    clusterController(services),
    // Dedicated servers.
    // Addresses.
    ipRangeController(services),
    ipAddressController,
    // Cloud servers.
    cloudMachineController(services),
    cloudMachineTemplateController(services),
    // Certificates.
    csrController(services),
    secretController,
  ];
}
