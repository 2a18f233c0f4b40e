import { expect, jest, test } from '@jest/globals';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { ALL_ENTRIES, Inventory, NO_WATCH } from '../../hetzner/inventory.ts';
import { lastKnownOf } from './last-known.ts';

const HOUR_MS = 3_600_000;
const ours = { id: 1, labels: { 'capi.syself.com/namespace': 'a', 'capi.syself.com/cluster': 'demo' } };
const foreign = { id: 2, labels: {} };

test('a resource counts through an outage and with no reader, until a list lacks it', async () => {
  const clock = new ManualClock();
  const list = jest.fn(async () => [ours, foreign]);
  const options = { api: 'Cloud', clock, list, idOf: ({ id }) => id, syncPeriodMs: 60_000, paceMs: () => 0 };
  const resources = new Inventory(options);
  const scrapeAfter = async (ms) => {
    await clock.advance(ms);
    return lastKnownOf(resources);
  };
  await resources.read(NO_WATCH, ALL_ENTRIES);
  expect(await scrapeAfter(0)).toEqual([ours]);
  expect(list).toHaveBeenCalledTimes(1);

  list.mockRejectedValue(new Error('down'));
  expect([await scrapeAfter(HOUR_MS), await scrapeAfter(HOUR_MS)]).toEqual([[ours], [ours]]);
  await clock.advance(HOUR_MS);
  list.mockResolvedValue([foreign]);
  expect([await scrapeAfter(0), await scrapeAfter(1000)]).toEqual([[ours], []]);

  list.mockClear();
  await scrapeAfter(HOUR_MS);
  await clock.advance(HOUR_MS);
  expect(list).not.toHaveBeenCalled();
});
