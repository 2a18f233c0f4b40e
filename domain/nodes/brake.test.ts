import { expect, test } from '@jest/globals';
import { outageAround, queueBefore } from './brake.ts';

const NOW = 100_000_000;
const ago = (seconds: number) => NOW - seconds * 1000;
const up = (seconds = 9000) => ({ health: 'healthy', since: ago(seconds) });
const down = (seconds = 900) => ({ health: 'unhealthy', since: ago(seconds) });
const leaving = (seconds = 60) => ({ replacedSince: ago(seconds) });
const STARTING = {};
const times = (count: number, member: object) => Array(count).fill(member);
const alone = (members: object[]) => members.map((member, index) => ({ ...member, pool: `pool-${index}` }));
const plane = (member: object) => ({ ...member, pool: 'planes', isControlPlane: true });

/** What happens to the first of these machines. They are cloud workers of one pool, unless they say otherwise. */
function outcome(members: object[]) {
  const [machine, ...others] = members.map((member, index) => ({
    name: `m${index}`,
    pool: 'workers',
    isControlPlane: false,
    isDedicated: false,
    ...member,
  }));
  const hold = outageAround(machine, others, NOW) ?? queueBefore(machine, others, NOW);
  return hold ? `${hold.constructor.name} ${hold.reason}` : 'replaced';
}

const OUTAGE = 'Stalled TooManyUnhealthyMachines';
const TOO_EARLY = 'Waiting WaitingForOtherMachines';
const QUEUED = 'Waiting TooManyReplacements';

test.each([
  ['the only machine is dead', [down(1)], 'replaced'],
  ['one of two is dead', [down(), up()], 'replaced'],
  ['a pool of one is dead', alone([down(), up(), up()]), 'replaced'],
  ['half of a pool is dead', [down(), down(), up(), up()], 'replaced'],
  ['one is dead while the pool grows', [down(), ...times(5, STARTING)], 'replaced'],
  ['both of two are silent', [down(), down(), ...times(3, plane(up()))], OUTAGE],
  ['most of one pool is silent', [down(), down(), up(), ...alone(times(9, up()))], OUTAGE],
  ['all pools of one are silent', [...alone(times(3, down())), ...times(5, plane(up()))], OUTAGE],
  [
    'all dedicated servers are silent',
    alone([...times(2, { ...down(), isDedicated: true }), ...times(9, up())]),
    OUTAGE,
  ],
  ['one control plane of three is dead', [down(), up(), up()].map(plane), 'replaced'],
  ['two of three are silent', [...[down(), down(), up()].map(plane), ...times(9, up())], OUTAGE],
  ['one is silent with all workers', [...[down(), up(), up()].map(plane), ...times(6, down())], OUTAGE],
  ['the others may be about to follow', [down(29), up(), up()], TOO_EARLY],
  ['they have not followed', [down(30), up(), up()], 'replaced'],
  ['an outage has just ended', [down(), down(), up(299), up(400)], TOO_EARLY],
  ['it ended five minutes ago', [down(), down(), up(300), up(400)], 'replaced'],
  ['one other has just recovered', [down(), up(1), up(), up()], 'replaced'],
  ['a move has made all conditions new', [down(60), up(58), up(59)], 'replaced'],
  ['one of nine is being replaced', [down(), leaving(), ...times(7, up())], QUEUED],
  ['one of ten is', [down(), leaving(), ...times(8, up())], 'replaced'],
  ['a replacement is stuck', [down(), leaving(1800), up()], 'Stalled TooManyReplacements'],
  ['one is being replaced in another pool', alone([down(), leaving(), up()]), 'replaced'],
  ['two are', alone([down(), leaving(), leaving(), up()]), QUEUED],
  ['a control plane is dead meanwhile', [plane(down()), leaving(), leaving(), up()], 'replaced'],
])('when %s', (_when, members, expected) => {
  expect(outcome(members)).toBe(expected);
});
