import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { actionFor, chooseActive } from './decision.ts';
import { works } from './probe.ts';

const PATIENCE_MS = 100;
const anyGateway = fc.record({
  server: fc.record({ status: fc.constantFrom('running', 'running', 'off', 'starting'), locked: fc.boolean() }),
  privateIP: fc.constantFrom('10.0.0.2', '10.0.0.2', undefined),
  egressIP: fc.constant('203.0.113.7'),
  health: fc.constantFrom('up', 'inside', 'down', 'unknown'),
  healthMs: fc.constantFrom(0, PATIENCE_MS),
  resetMs: fc.constantFrom(undefined, 0, PATIENCE_MS),
  hasAnswered: fc.boolean(),
  standing: fc.constantFrom('current', 'outdated', 'surplus'),
});
const anySituation = fc
  .tuple(fc.array(anyGateway, { minLength: 1, maxLength: 3 }), fc.nat(3), fc.constantFrom(1, 2), fc.boolean())
  .map(([gateways, index, replicas, areNodesCutOff]) => ({
    gateways,
    active: gateways[index],
    replicas,
    patienceMs: PATIENCE_MS,
    areNodesCutOff,
  }));
const check = (holds) => fc.assert(fc.property(anySituation, holds), { seed: 21, numRuns: 500 });

test('the route moves only to a gateway that works, and only from one that is dead or is to go', () => {
  check(({ gateways, active }) => {
    const chosen = chooseActive(gateways, active);
    if (chosen === active) return;
    expect([works(chosen), chosen.privateIP]).toEqual([true, '10.0.0.2']);
    expect(!active || active.health === 'down' || (active.health === 'up' && active.standing !== 'current')).toBe(true);
  });
});

test('the route leaves a dead gateway whenever another works', () => {
  check(({ gateways, active }) => {
    fc.pre(active?.health === 'down' && gateways.some((each) => works(each) && each.privateIP));
    expect(works(chooseActive(gateways, active))).toBe(true);
  });
});

test('a running gateway that carries the traffic is reset or deleted only if no other could take over', () => {
  check((situation) => {
    const { active, gateways } = situation;
    if (active?.server.status !== 'running' || !['reset', 'delete'].includes(actionFor(active, situation))) return;
    expect(active.health === 'down' ? situation.areNodesCutOff : active.health === 'up' && gateways.length === 1).toBe(
      true,
    );
    expect(gateways.filter((other) => other !== active && other.hasAnswered)).toEqual([]);
  });
});

test('while the active gateway is in doubt, no other running one is reset or deleted', () => {
  check((situation) => {
    const { active, gateways } = situation;
    const others = gateways.filter((each) => each !== active && each.server.status === 'running');
    const actions = active && !works(active) ? others.map((each) => actionFor(each, situation)) : [];
    expect(actions.filter((action) => action && action !== 'attach')).toEqual([]);
  });
});

test.each([
  ['is left alone at first', { healthMs: 0 }, undefined],
  ['is then reset', {}, 'reset'],
  ['gets time to come back', { resetMs: 0 }, undefined],
  ['is then replaced', { resetMs: PATIENCE_MS }, 'delete'],
  ['is not replaced if the probes have never reached it', { hasAnswered: false, resetMs: PATIENCE_MS }, undefined],
  ['is powered on', { server: { status: 'off' } }, 'power-on'],
  ['is replaced if it stays off', { server: { status: 'off' }, resetMs: PATIENCE_MS }, 'delete'],
  ['is attached first', { server: { status: 'off' }, privateIP: undefined }, 'attach'],
  ['is removed if its address has been taken off it', { egressIP: undefined }, 'delete'],
])('the only gateway, when silent, %s', (_title, changes, action) => {
  const silent = { health: 'down', healthMs: PATIENCE_MS, hasAnswered: true, standing: 'current' };
  const active = {
    server: { status: 'running' },
    privateIP: '10.0.0.2',
    egressIP: '203.0.113.7',
    ...silent,
    ...changes,
  };
  expect(
    actionFor(active, { gateways: [active], active, replicas: 1, patienceMs: PATIENCE_MS, areNodesCutOff: true }),
  ).toBe(action);
});
