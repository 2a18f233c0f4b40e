import { expect, test } from '@jest/globals';
import { Refused } from '../../hetzner/errors.ts';
import { Clock } from '../../time/clock.ts';
import { Stock } from './stock.ts';

const ORDER = { server_type: 'cx23', location: 'fsn1' };

function setUp(code: string) {
  const state = { now: 0, requests: 0, timers: [] as (() => void)[] };
  const setTimer = (callback: () => void) => {
    state.timers.push(callback);
    return () => {};
  };
  const stock = new Stock(new Clock({ wallMs: () => state.now, monotonicMs: () => state.now, setTimer }), 180_000);
  const refuse = () => {
    state.requests++;
    return Promise.reject(new Refused('Cloud', code, 'refused'));
  };
  const burst = (order: typeof ORDER) =>
    Promise.all(Array.from({ length: 100 }, () => expect(stock.order(order, refuse)).rejects.toThrow('refused')));
  return { state, stock, burst };
}

test('a hundred machines learn of a sell-out from one request, for that location and three minutes', async () => {
  const { state, burst } = setUp('resource_unavailable');
  await burst(ORDER);
  state.now = 179_999;
  await burst(ORDER);
  expect(state.requests).toBe(1);
  await burst({ ...ORDER, location: 'nbg1' });
  state.now = 180_000;
  await burst(ORDER);
  expect(state.requests).toBe(3);
});

test.each(['invalid_input', 'placement_error'])("%s in a placement group is one machine's own", async (code) => {
  const { state, burst } = setUp(code);
  const order = { ...ORDER, placement_group: 1 };
  await burst(order);
  expect(state.requests).toBe(100);
});

test('a first create that hangs holds up the others only until a timer fires', async () => {
  const { state, stock } = setUp('');
  void stock.order(ORDER, () => new Promise(() => {}));
  const second = stock.order(ORDER, () => Promise.resolve('created'));
  for (const fire of state.timers) fire();
  expect(await second).toBe('created');
});
