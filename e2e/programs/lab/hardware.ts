import { join } from 'node:path';
import type { SwitchPort } from './network.ts';

// The server's parts, as QEMU's options.

const hex = (text: string): string => Buffer.from(text).toString('hex');

/** Linux distrusts the EUI of QEMU's NVMe disks, and makes a WWN of their vendor, serial number and model. */
export function nvmeWwn(serial: string): string {
  return `nvme.1b36-${hex(serial)}-${hex('QEMU NVMe Ctrl')}-00000001`;
}

/** The disks that the server is delivered with. */
export const NVME_SERIALS = ['S0', 'S1'];
export const SYSTEM_DISKS = NVME_SERIALS.map(nvmeWwn);
export const DATA_DISKS = ['0x5000c50000000001', '0x5000c50000000002'];

export interface Hardware {
  /** `kvm`, or `tcg` for software emulation. */
  accelerator: string;
  firmware: 'bios' | 'uefi';
  /** Holds a file for each disk. */
  folder: string;
  mac: string;
  /** Of the NVMe disks that it has now. */
  serials: string[];
  /** The one of them that writes only 8 MB a second. */
  slowSerial?: string;
  port: SwitchPort;
}

export function diskFile({ folder }: Hardware, wwn: string): string {
  return join(folder, `${wwn}.raw`);
}

export function hardwareOptions(hardware: Hardware): string[] {
  const { accelerator, firmware, mac, port, serials, slowSerial } = hardware;
  const drive = (wwn: string, id: string): string[] => [
    '-drive',
    `if=none,id=${id},file=${diskFile(hardware, wwn)},format=raw,cache=unsafe,discard=unmap,detect-zeroes=unmap,throttling.bps-write=${id === slowSerial ? 8e6 : 0}`,
  ];
  return [
    // An install does one thing at a time, and a second emulated processor makes the first one slower.
    ['-accel', accelerator, '-cpu', accelerator === 'kvm' ? 'host' : 'qemu64', '-smp', '1', '-m', '3G'],
    ['-machine', 'q35', '-nodefaults', '-display', 'none'],
    firmware === 'uefi' ? ['-bios', '/usr/share/ovmf/OVMF.fd'] : [],
    // installimage sets up a machine that QEMU admits to in another way than a dedicated server.
    ['-smbios', 'type=1,manufacturer=Lab,product=Server', '-smbios', 'type=2,manufacturer=Lab,product=Board,version=1'],
    ['-netdev', `vde,id=cable,sock=${port.socket},port=${port.number}`],
    ['-device', `e1000e,netdev=cable,mac=${mac},romfile=`],
    ...serials.flatMap((serial, index) => [
      drive(nvmeWwn(serial), serial),
      // A BIOS tries only its first disk.
      ['-device', `nvme,drive=${serial},serial=${serial}${firmware === 'bios' ? `,bootindex=${index + 1}` : ''}`],
    ]),
    ['-device', 'virtio-scsi-pci'],
    ...DATA_DISKS.flatMap((wwn, index) => [
      drive(wwn, `data${index}`),
      ['-device', `scsi-hd,drive=data${index},serial=DATA${index},wwn=${wwn}`],
    ]),
  ].flat();
}
