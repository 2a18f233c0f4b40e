import type { Static } from 'typebox';
import { flag, integer, list, object, oneOf, optional, text, time } from './schema.ts';

export const DISKS_CONDITION = 'DisksHealthy';
export const RAID_CONDITION = 'RAIDHealthy';

const finding = object('One of them.', {
  problem: oneOf('Its kind.', ['SMARTFailed', 'CriticalWarning', 'PendingSectors', 'WornOut', 'Missing']),
  detail: text('The same in words, with its figures.'),
});

const disk = object('A disk.', {
  serialNumber: optional(text('Its serial number.')),
  model: optional(text('Its model.')),
  wwn: optional(text('Its world wide name.')),
  isBehindController: optional(flag('It is read through a RAID controller.')),
  isUnconfirmed: optional(flag('Only the node has told of it, and no rescue system.')),
  wearPercent: optional(integer('How much of its rated endurance is used.')),
  findings: optional(list('What was wrong with it when it was last read.', finding)),
  unread: optional(oneOf('Why SMART gave no verdict the last time.', ['Asleep', 'NoAnswer', 'NoSMART', 'NoSmartctl'])),
});
export type DiskHealth = Static<typeof disk>;

const array = object('An array.', {
  name: text('Its name, such as md2.'),
  state: oneOf('Its state.', ['Healthy', 'Initializing', 'Rebuilding', 'Degraded', 'Failed']),
  detail: optional(text('What it lacks.')),
});
export type ArrayHealth = Static<typeof array>;

export const diskHealth = object('What was last read of its disks and arrays. It only warns.', {
  disks: optional(list('The disks.', disk)),
  arrays: optional(list("The node's software RAID. Absent until it has been read.", array)),
  isRepaired: optional(flag('A repair has begun since the node last showed its arrays.')),
  failure: optional(text('Why the last attempt to read them failed.')),
  rescueHostKey: optional(text('The host key of the rescue system that last read them.')),
  changedAt: optional(time('When any of this last changed.')),
});
export type HostHealth = Static<typeof diskHealth>;
