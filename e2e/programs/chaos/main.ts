import { randomInt } from 'node:crypto';
import { Sandbox, type SandboxOptions } from '../../harness/sandbox.ts';
import { ACTIONS } from './actions.ts';
import { CRASH_API_SERVER, FAULTS, FREEZE_LEADER, TERMINATE_LEADER } from './faults.ts';
import { about, atEveryWrite, atRandom, meddled, mixed, runScenario, withMishaps } from './plans.ts';
import type { Plan } from './scenarios/cluster.ts';

const seed = process.env.SEED || String(randomInt(1e6));
const isWanted = ({ name }: Plan): boolean => new RegExp(process.env.ONLY ?? '').test(name);
const AT_ONCE = 4;

const killsAndLostReplies = FAULTS.filter(({ name }) => name.startsWith('kill') || name === 'lose-reply');
const hardest = [...killsAndLostReplies.map(atEveryWrite), mixed(4, seed)];

const together: Plan[] = [
  ...FAULTS.map(atEveryWrite),
  { ...atEveryWrite(TERMINATE_LEADER), operatorCount: 2 },
  // Each costs a Lease's 15 s.
  { ...atRandom(FREEZE_LEADER.name, [FREEZE_LEADER], 0.1, seed), operatorCount: 2 },
  ...[1, 2, 3, 4].map((number) => mixed(number, seed)),
  ...hardest.map(about('pool')),
  ...hardest.map(about('rebuild')),
  ...hardest.map(about('failover')),
  ...hardest.map(about('image')),
  ...hardest.map(about('sell-out')),
  ...[...hardest, withMishaps(seed)].map(about('nat')),
  ...hardest.map(about('erase')),
  ...ACTIONS.map((action) => meddled(action.name, [action], seed)),
  ...[1, 2].map((number) => meddled(`people-${number}`, ACTIONS, seed)),
].filter(isWanted);
const alone = [atEveryWrite(CRASH_API_SERVER)].filter(isWanted);
// A 429 would hold the operator up for minutes, since these scenarios end with Hetzner's usual limit.
const allButRateLimits = FAULTS.filter(({ name }) => name !== 'rate-limit');
const outages = [atRandom('alone', [], 1, seed), atRandom('mixed', allButRateLimits, 0.5, seed)].map(about('outages'));
const withServices = [...hardest.map(about('services')), ...outages].filter(isWanted);
const withVolumes = [...hardest, withMishaps(seed)].map(about('volumes')).filter(isWanted);

let [scenarios, faults] = [0, 0];
async function workThrough(sandbox: Sandbox, plans: Plan[]): Promise<void> {
  for (let plan = plans.shift(); plan; plan = plans.shift()) {
    const started = Date.now();
    try {
      const count = await runScenario(sandbox, plan, seed);
      [scenarios, faults] = [scenarios + 1, faults + count];
      const seconds = Math.round((Date.now() - started) / 1000);
      console.log(`ok    ${plan.name.padEnd(20)} ${String(count).padStart(3)} faults  ${seconds} s`);
    } catch (error) {
      process.exitCode = 1;
      console.log(`FAIL  ${(error as Error).message}`);
    }
  }
}

async function inOwnSandbox(plans: Plan[], atOnce: number, options: SandboxOptions = {}): Promise<void> {
  if (plans.length === 0) return;
  const sandbox = new Sandbox();
  try {
    await sandbox.start({ hasWorkloadCluster: true, operator: false, ...options });
    await Promise.all(Array.from({ length: atOnce }, () => workThrough(sandbox, plans)));
  } finally {
    await sandbox.stop();
  }
}

console.log(`Seed ${seed}`);
await Promise.all([
  inOwnSandbox(together, AT_ONCE),
  inOwnSandbox(alone, 1).then(() => inOwnSandbox(withServices, 1)),
  inOwnSandbox(withVolumes, 1, { runsPods: true }),
]);
console.log(
  `${scenarios} scenarios kept every invariant through ${faults} faults.${process.exitCode ? ' Others did not.' : ''}`,
);
