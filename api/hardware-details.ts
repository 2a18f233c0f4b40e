import type { Static } from 'typebox';
import { flag, id, integer, list, object, optional, text } from './schema.ts';

export const hardwareDetails = object('The hardware, as the rescue system saw it at the last registration.', {
  ramGB: optional(integer('Memory: MiB divided by 1000.')),
  cpu: optional(
    object('The processor.', {
      arch: optional(text('Its architecture, such as x86_64.')),
      model: optional(text('Its model.')),
      clockGigahertz: optional(text('Its highest clock speed.')),
      cores: optional(integer('Cores, over all sockets.')),
      threads: optional(integer('Threads, over all sockets.')),
      flags: optional(list('Its features.', text())),
    }),
  ),
  gpus: optional(list('The model of each NVIDIA graphics card.', text())),
  nics: optional(
    list(
      'One entry for each address of each interface, the vSwitch included.',
      object('An interface with one address.', {
        name: optional(text('Its name.')),
        model: optional(text('Its model.')),
        mac: optional(text('Its MAC address.', { pattern: '[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}' })),
        ip: optional(text('The address, with its prefix length.')),
        speedMbps: optional(integer('Its link speed.')),
      }),
    ),
  ),
  storage: optional(
    list(
      'The disks.',
      object('A disk.', {
        name: optional(text('Not written: device names change between boots.')),
        wwn: optional(text('Its world wide name, for rootDeviceHints.')),
        serialNumber: optional(text('Its serial number.')),
        vendor: optional(text('Its vendor.')),
        model: optional(text('Its model.')),
        sizeBytes: optional(id('Its size in bytes.')),
        sizeGB: optional(id('Its size in GB.')),
        hctl: optional(text('Its SCSI address.')),
        rota: optional(flag('It is a spinning disk.')),
      }),
    ),
  ),
});
export type HardwareDetails = Static<typeof hardwareDetails>;
