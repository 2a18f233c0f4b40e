import { expect, test } from '@jest/globals';
import { recentCalls, waitMsForNextCall } from './pace.ts';

const HOUR_MS = 3_600_000;

/** Clusters that call whenever they may, for three hours. Gives the most calls that any hour has. */
function busiestHour(clusterCount: number, keepFailing = false) {
  const records = Array.from({ length: clusterCount }, () => ({ calledAt: [], intent: undefined }));
  const all = [];
  for (let now = 0; now < 3 * HOUR_MS; now += 10_000) {
    for (const state of records) {
      const others = records.filter((other) => other !== state);
      if (waitMsForNextCall(state, others, now) > 0) continue;
      state.calledAt = [...recentCalls(state.calledAt, now), now];
      if (keepFailing) state.intent = { attempts: (state.intent?.attempts ?? 0) + 1 };
      all.push(now);
    }
  }
  return Math.max(...all.map((from) => all.filter((at) => at >= from && at < from + HOUR_MS).length));
}

test("a cluster that never stops moving, or failing to, leaves most of Robot's 50 calls", () => {
  expect([busiestHour(1), busiestHour(1, true)]).toEqual([15, 10]);
});

test('so do all the clusters of one login together', () => {
  expect(busiestHour(6)).toBe(40);
});

test('a call from a clock that was far ahead holds nothing back', () => {
  expect(waitMsForNextCall({ calledAt: [2 * HOUR_MS], intent: { attempts: 1 } }, [], HOUR_MS)).toBe(0);
});
