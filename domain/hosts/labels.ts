import type { HardwareDetails } from '../../api/hardware-details.ts';
import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HOST_LABEL_PREFIX } from '../../api/names.ts';
import { setEntry } from '../../operator/objects.ts';
import type { RobotStatus } from './listing.ts';
import { hostStateOf } from './state.ts';

// The labels that say what a host is, for selectors.

type Disk = NonNullable<HardwareDetails['storage']>[number];

const ARCHITECTURES: Record<string, string> = { x86_64: 'amd64', aarch64: 'arm64' };
const LARGEST_MODULE_STEP_GB = 64;

export const LOCATION_LABEL = `${HOST_LABEL_PREFIX}location`;

/** Robot's product names hold blanks and trade mark signs. */
export function asLabelValue(text: string): string {
  return /[a-z0-9](.{0,61}[a-z0-9])?/i.exec(text.replaceAll(' ', '-').replaceAll(/[^\w.-]/g, ''))?.[0] ?? '';
}

/** As Kubernetes calls it. */
export function architectureOf({ cpu }: HardwareDetails): string | undefined {
  return cpu?.arch && (ARCHITECTURES[cpu.arch] ?? cpu.arch);
}

/** The kernel and a graphics chip keep some memory back, so this rounds up to the next size that modules add up to. */
export function memoryAsSold(ramGB: number): number {
  const gibibytes = Math.max((ramGB * 1000) / 1024, 1);
  const step = Math.min(2 ** Math.floor(Math.log2(gibibytes)) / 4, LARGEST_MODULE_STEP_GB);
  return Math.ceil(Math.ceil(gibibytes / step) * step);
}

/** Linux gives an NVMe disk a WWN in one of three forms of its own, so old readings tell the kind too. */
function kindOf({ wwn = '', rota }: Disk): string {
  if (/^(eui|nvme|uuid)\./i.test(wwn)) return 'nvme';
  return rota ? 'hdd' : 'ssd';
}

/** A label whose value is not known at present is left as it is. */
export function writeHostLabels(draft: HetznerBareMetalHost, robot: RobotStatus | undefined): void {
  const hardware = hostStateOf(draft).hardwareDetails ?? {};
  const disksOf = (kind: string): number | undefined =>
    hardware.storage?.filter((disk) => kindOf(disk) === kind).length;
  const facts = {
    product: robot?.product,
    location: robot?.location,
    datacenter: robot?.datacenter,
    arch: architectureOf(hardware),
    threads: hardware.cpu?.threads,
    'memory-gb': hardware.ramGB && memoryAsSold(hardware.ramGB),
    'nvme-disks': disksOf('nvme'),
    'ssd-disks': disksOf('ssd'),
    'hdd-disks': disksOf('hdd'),
    gpus: hardware.gpus?.length,
  };
  for (const [name, fact] of Object.entries(facts)) {
    if (fact !== undefined) setEntry(draft, 'labels', HOST_LABEL_PREFIX + name, asLabelValue(String(fact)));
  }
}
