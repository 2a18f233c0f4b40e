import { HCloudMachine } from './hcloud-machine.ts';
import { HCloudMachineTemplate } from './hcloud-machine-template.ts';
import { HCloudRemediation } from './hcloud-remediation.ts';
import { HCloudRemediationTemplate } from './hcloud-remediation-template.ts';
import { HetznerBareMetalHost } from './hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from './hetzner-bare-metal-machine.ts';
import { HetznerBareMetalMachineTemplate } from './hetzner-bare-metal-machine-template.ts';
import { HetznerBareMetalRemediation } from './hetzner-bare-metal-remediation.ts';
import { HetznerBareMetalRemediationTemplate } from './hetzner-bare-metal-remediation-template.ts';
import { HetznerCluster } from './hetzner-cluster.ts';
import { HetznerClusterTemplate } from './hetzner-cluster-template.ts';
import { HetznerIPAddress } from './hetzner-ip-address.ts';
import { HetznerIPRange } from './hetzner-ip-range.ts';
import type { ApiObject, OwnKind } from './kind.ts';

/** In the order of the API reference. */
export const KINDS: OwnKind<ApiObject>[] = [
  HetznerCluster,
  HetznerBareMetalMachine,
  HetznerBareMetalHost,
  HCloudMachine,
  HetznerIPRange,
  HetznerIPAddress,
  HetznerBareMetalRemediation,
  HCloudRemediation,
  HetznerClusterTemplate,
  HetznerBareMetalMachineTemplate,
  HCloudMachineTemplate,
  HetznerBareMetalRemediationTemplate,
  HCloudRemediationTemplate,
];
