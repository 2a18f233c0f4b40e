import type { Static } from 'typebox';
import { id, list, object, optional, text, time } from './schema.ts';

const erasedDisk = object('A disk.', {
  name: text('Its WWN, or else its serial number, or else its device.'),
  serialNumber: optional(text('Its serial number.')),
  model: optional(text('Its model.')),
  sizeGB: optional(id('Its size in GB.')),
  method: optional(
    text(
      'How it was erased: nvme-crypto-erase, nvme-user-data-erase, ata-enhanced-secure-erase, ata-secure-erase or overwrite.',
    ),
  ),
  erasedAt: optional(time('When it was erased, and its samples had been read back. Absent until then.')),
  note: optional(text('Why it was overwritten, or why it has not been erased.')),
});
export type ErasedDisk = Static<typeof erasedDisk>;

export const diskErase = object('The last erase. The next install removes it.', {
  request: optional(text("The annotation's value, while that erase is under way or has failed.")),
  startedAt: time('When it began.'),
  finishedAt: optional(time('When all of its disks had been erased.')),
  failureReason: optional(text('Why it has failed, as one word.')),
  failureMessage: optional(text('The same in full.')),
  disks: list('Its disks, and those that an earlier erase has erased since the last install.', erasedDisk),
  volumes: optional(
    list(
      'What the disks held when it began, while it is under way. It stops if they come to hold anything else.',
      text(),
    ),
  ),
  sparedDisks: optional(list('The protected disks, which it has left alone.', text())),
});
export type DiskErase = Static<typeof diskErase>;
