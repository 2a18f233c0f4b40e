import { createHash } from 'node:crypto';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Deed } from './deeds.ts';
import { DiskImageLife } from './disk-image-life.ts';
import { FailoverLife } from './failover-life.ts';
import { FAULTS, type Fault } from './faults.ts';
import { Life, type Plan } from './life.ts';
import { OutageLife } from './outage-life.ts';
import { PoolLife } from './pool-life.ts';
import { ServiceLife } from './service-life.ts';

const SUBJECTS = {
  image: DiskImageLife,
  services: ServiceLife,
  pool: PoolLife,
  failover: FailoverLife,
  outages: OutageLife,
};

export interface LifePlan extends Plan {
  /** Whose life it is, if not a whole cluster's. */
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

export function about(subject: keyof typeof SUBJECTS): (plan: Plan) => LifePlan {
  return (plan) => ({ ...plan, name: `${subject}-${plan.name}`, subject });
}

/** No fault but these deeds, at a seeded share of all steps and again once the cluster is built. */
export function meddled(name: string, deeds: Deed[], seed: string): Plan {
  return { name, faultFor: () => undefined, meddling: { deeds, draw: (turn) => draw(seed, name, turn) } };
}

/** Resolves to the number of faults that the life met. A failure says how to run it again. */
export async function live(sandbox: Sandbox, plan: LifePlan, seed: string): Promise<number> {
  const life = new (plan.subject ? SUBJECTS[plan.subject] : Life)(sandbox, plan);
  try {
    await life.run();
    return life.faultCount;
  } catch (error) {
    const repeat = `Repeat with: make chaos SEED=${seed} ONLY=${plan.name}`;
    throw new Error([`${plan.name}: ${(error as Error).message}`, ...life.story, repeat].join('\n  '));
  }
}
