import { expect, test } from '@jest/globals';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { Unavailable } from '../errors.ts';
import { RequestBackoff } from './backoff.ts';

test('however long Robot has been down, a request is tried again within a minute', () => {
  const backoff = new RequestBackoff(new ManualClock());
  const errors = Array.from({ length: 20 }, () =>
    backoff.noteFailure('GET /failover', new Unavailable('Robot', '503')),
  );
  expect(errors.at(-1).retryAfterMs).toBeLessThanOrEqual(60_000);
});
