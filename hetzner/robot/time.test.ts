import { expect, test } from '@jest/globals';
import { parseRobotTime } from './time.ts';

test.each([
  ['2026-01-10 12:00:00', '2026-01-10T11:00:00Z'],
  ['2026-07-10T12:00:00', '2026-07-10T10:00:00Z'],
  ['2026-10-25 02:30:00', '2026-10-25T01:30:00Z'],
  ['2026-07-10T12:00:00+00:00', '2026-07-10T12:00:00Z'],
  ['2026-07-10', 'no time'],
  ['', 'no time'],
])("Robot's %j is %s", (text, expected) => {
  expect(parseRobotTime(text)).toBe(Date.parse(expected));
});
