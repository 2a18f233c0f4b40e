import { wwnOf } from '../manifests.ts';
import type { ListedServer } from '../robot/servers.ts';
import type { Tree } from './files.ts';
import { smartReport } from './health.ts';

export interface SimulatedDisk {
  /** Names it in tests, whatever it reports. */
  wwn: string;
  /** In place of `wwn`; empty for none. */
  reportedWwn?: string;
  /** Disks with the same one come and go together, as the namespaces of an NVMe drive do. */
  controller?: string;
  model: string;
  sizeGB: number;
  sectorBytes?: number;
  isRotational?: boolean;
  isFailing?: boolean;
}

export interface SimulatedNic {
  mac: string;
  /** What the model query prints, a line each. */
  models: string[];
}

/** A test may change it at any time. The next boot shows the change. */
export interface SimulatedHardware {
  memoryMiB: number;
  isBios?: boolean;
  /** So many runs of lsblk after a boot print no WWNs. */
  listingsWithoutWwns?: number;
  cpuModel: string;
  clockMHz: number;
  /** The models of its NVIDIA cards. */
  gpus?: string[];
  /** In the order of their device names. */
  disks: SimulatedDisk[];
  /** The first is the uplink. */
  nics: SimulatedNic[];
}

export function defaultHardware(server: ListedServer): SimulatedHardware {
  const mac = `02:00:00:00:${server.number.toString(16).padStart(4, '0').replace(/../, '$&:')}`;
  return {
    memoryMiB: 64_200,
    cpuModel: 'AMD Ryzen 7 PRO 8700GE',
    clockMHz: 5100,
    disks: [0, 1].map((index) => ({ wwn: wwnOf(server, index), model: 'Micron 5300', sizeGB: 480 })),
    nics: [{ mac, models: ['I210 Gigabit Network Connection'] }],
  };
}

export function deviceName(index: number): string {
  return `sd${String.fromCharCode(97 + index)}`;
}

export function serialOf(wwn: string): string {
  return `S${wwn.slice(-8)}`;
}

function blockTree(simulated: SimulatedDisk, index: number): Tree {
  const { wwn, reportedWwn = wwn, controller = `${index}:0:0:0`, model, sizeGB, isRotational } = simulated;
  const [name, major] = [deviceName(index), 65 + index];
  const [disk, sectors] = [`block/sys/block/${name}`, String(Math.ceil((sizeGB * 1e9) / 512))];
  return {
    [`${disk}/dev`]: `${major}:0\n`,
    [`${disk}/size`]: sectors,
    [`${disk}/ro`]: '0',
    [`${disk}/queue/rotational`]: isRotational ? '1' : '0',
    [`${disk}/device/vendor`]: 'ATA     ',
    [`block/sys/dev/block/${major}:0`]: { linkTo: `../../block/${name}` },
    [`block/dev/${name}`]: `${reportedWwn && `ID_WWN=${reportedWwn}\n`}ID_MODEL=${model}\nID_SERIAL_SHORT=${serialOf(wwn)}\n`,
    [`smart/${name}`]: smartReport({ serialNumber: serialOf(wwn), model, isFailing: simulated.isFailing }),
    [`sys/block/${name}/device`]: { linkTo: `../../devices/${controller}` },
    [`sys/devices/${controller}/driver`]: { linkTo: '../../bus/scsi/drivers/sd' },
  };
}

function nicTree({ mac, models }: SimulatedNic, name: string, index: number): Tree {
  const slot = `0000:0${index + 1}:00.0`;
  return {
    [`sys/class/net/${name}/address`]: `${mac}\n`,
    [`sys/class/net/${name}/speed`]: index === 0 ? '1000\n' : '-1\n',
    [`sys/class/net/${name}/device`]: { linkTo: `../../../devices/${slot}` },
    [`sys/devices/${slot}/lspci`]: models
      .map((model) => `${slot} "Ethernet controller" "Intel Corporation" "${model}" -r03 "" ""\n`)
      .join(''),
  };
}

function linesOfCard(model: string, index: number): string[] {
  return [
    `4${index}:00.0 "VGA compatible controller" "NVIDIA Corporation" "${model}" -ra1 -p00 "" ""\n`,
    `4${index}:00.1 "Audio device" "NVIDIA Corporation" "High Definition Audio Controller" -ra1 -p00 "" ""\n`,
  ];
}

/** What /sys, /proc and the stand-in tools show during one boot. */
export function hardwareTree(hardware: SimulatedHardware, server: ListedServer, isRescue: boolean): Tree {
  const nameOf = (index: number): string => (isRescue ? `eth${index}` : `enp${index + 5}s0`);
  const uplinkAddresses = [
    { family: 'inet', local: server.ipv4, prefixlen: 26, scope: 'global' },
    { family: 'inet6', local: `${server.ipv6Net}2`, prefixlen: 64, scope: 'global' },
    { family: 'inet6', local: 'fe80::1234', prefixlen: 64, scope: 'link' },
  ];
  const loopback = {
    ifname: 'lo',
    address: '00:00:00:00:00:00',
    addr_info: [{ local: '127.0.0.1', prefixlen: 8, scope: 'host' }],
  };
  const interfaces = hardware.nics.map(({ mac }, index) => ({
    ifname: nameOf(index),
    address: mac,
    addr_info: index === 0 ? uplinkAddresses : [],
  }));
  const cpu = {
    Architecture: 'x86_64',
    'CPU(s)': '16',
    'Model name': hardware.cpuModel,
    'Core(s) per socket': '8',
    'Socket(s)': '1',
    'CPU max MHz': hardware.clockMHz.toFixed(4),
    Flags: 'fpu sse2 avx2',
  };
  return Object.assign(
    {
      meminfo: `MemTotal:       ${hardware.memoryMiB * 1024} kB\n`,
      'lscpu.json': JSON.stringify({ lscpu: Object.entries(cpu).map(([name, data]) => ({ field: `${name}:`, data })) }),
      'lspci-10de': (hardware.gpus ?? []).flatMap(linesOfCard).join(''),
      'default-route': `default via 127.0.0.1 dev ${nameOf(0)} proto static onlink\n`,
      'addresses.json': JSON.stringify([loopback, ...interfaces]),
      ...(hardware.isBios ? {} : { 'sys/firmware/efi/fw_platform_size': '64\n' }),
      'sys/bus/scsi/drivers/sd/bind': '',
      'sys/bus/scsi/drivers/sd/unbind': '',
      'listings-without-wwns': String(hardware.listingsWithoutWwns ?? 0),
      // Rescue starts the arrays and volume groups that it finds.
      'volumes/found-at-boot': '',
      'block/proc/self/mountinfo': '',
      // lsblk looks for this folder even with --sysroot.
      'sys/dev/block/none': '',
    },
    ...hardware.disks.map(blockTree),
    ...hardware.nics.map((nic, index) => nicTree(nic, nameOf(index), index)),
  );
}
