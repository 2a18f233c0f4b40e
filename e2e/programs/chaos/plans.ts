import { createHash } from 'node:crypto';
import type { Sandbox } from '../../harness/sandbox.ts';
import type { Action } from './actions.ts';
import { FAULTS, type Fault } from './faults.ts';
import { MISHAPS } from './mishaps.ts';
import { ClusterScenario, type Plan } from './scenarios/cluster.ts';
import { DiskImageScenario } from './scenarios/disk-image.ts';
import { EraseScenario } from './scenarios/erase.ts';
import { FailoverScenario } from './scenarios/failover.ts';
import { NatScenario } from './scenarios/nat.ts';
import { OutageScenario } from './scenarios/outage.ts';
import { PoolScenario } from './scenarios/pool.ts';
import { RebuildScenario } from './scenarios/rebuild.ts';
import { SellOutScenario } from './scenarios/sell-out.ts';
import { ServiceScenario } from './scenarios/service.ts';
import { VolumeScenario } from './scenarios/volumes.ts';

const SUBJECTS = {
  erase: EraseScenario,
  image: DiskImageScenario,
  services: ServiceScenario,
  pool: PoolScenario,
  'sell-out': SellOutScenario,
  rebuild: RebuildScenario,
  failover: FailoverScenario,
  nat: NatScenario,
  outages: OutageScenario,
  volumes: VolumeScenario,
};

export interface ScenarioPlan extends Plan {
  /** Whose scenario it is, if not a whole cluster's. */
  subject?: keyof typeof SUBJECTS;
}

/** A number in [0, 1) that depends on nothing but its arguments. */
function draw(...seeds: unknown[]): number {
  return createHash('sha256').update(seeds.join(' ')).digest().readUInt32BE() / 2 ** 32;
}

/** One kind of fault at every write and script. */
export function atEveryWrite(fault: Fault): Plan {
  return { name: fault.name, faultFor: ({ isWrite }) => (isWrite ? fault : undefined) };
}

/** Faults drawn from `faults` at a `share` of all steps, reads included. */
export function atRandom(name: string, faults: Fault[], share: number, seed: string): Plan {
  const faultFor: Plan['faultFor'] = (_step, turn) =>
    faults[Math.floor((draw(seed, name, turn) / share) * faults.length)];
  return { name, faultFor };
}

/** The higher its number, the denser its faults: from a quarter of all steps in the first, to all in the fourth. */
export function mixed(number: number, seed: string): Plan {
  return atRandom(`mixed-${number}`, FAULTS, number / 4, seed);
}

export function about(subject: keyof typeof SUBJECTS): (plan: Plan) => ScenarioPlan {
  return (plan) => ({ ...plan, name: `${subject}-${plan.name}`, subject });
}

/** No fault but these actions, at a seeded share of all steps and again once the cluster is built. */
export function meddled(name: string, actions: Action[], seed: string): Plan {
  return { name, faultFor: () => undefined, meddling: { actions, draw: (turn) => draw(seed, name, turn) } };
}

/** Each mishap in turn, from a seeded start, so that a scenario meets all of them. */
export function withMishaps(seed: string): Plan {
  const start = Math.floor(draw(seed, 'mishaps') * MISHAPS.length);
  return { name: 'mishaps', faultFor: () => undefined, mishapFor: (turn) => MISHAPS[(start + turn) % MISHAPS.length] };
}

/** Resolves to the number of faults that the scenario met. A failure says how to run it again. */
export async function runScenario(sandbox: Sandbox, plan: ScenarioPlan, seed: string): Promise<number> {
  const scenario = new (plan.subject ? SUBJECTS[plan.subject] : ClusterScenario)(sandbox, plan);
  try {
    await scenario.run();
    return scenario.faultCount;
  } catch (error) {
    const repeat = `Repeat with: make chaos SEED=${seed} ONLY=${plan.name}`;
    throw new Error([`${plan.name}: ${(error as Error).message}`, ...scenario.story, repeat].join('\n  '));
  }
}
