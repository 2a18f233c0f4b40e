import { readdirSync, readFileSync } from 'node:fs';

const sources = new Map(
  ['controllers', 'hetzner', 'operator']
    .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`))
    .filter((path) => /(?<!\.test)\.(ts|sh)$/.test(path))
    .map((path) => [path, readFileSync(path, 'utf8')]),
);

/** `Stalled`, and whatever hands a reason on to it. */
const TAKERS = 'Stalled|ScriptFailed|(?:set|noteSet|markSet)Aside|failMachine|failInstall|problemWith';
/** These look their reasons up, so every reason that they spell out counts, but for those of `Waiting`. */
const TABLES = ['cloud-machine/create-history', 'shared/cloud-refusals', 'shared/explain'];
/** These pass on a reason that one of `TAKERS` was given. */
const RELAYS = [
  'bare-metal-machine/controller',
  'cloud-machine/install-failure',
  'cluster/delete',
  'cluster/routes',
  'host/controller',
  'host/faults',
  'host/states/pre-provisioning',
  'shared/abandon',
];
/** A failed clean-up goes on from rescue, and a missing disk makes the host start over. Neither stalls. */
const HANDLED = [...reasonsIn('hetzner/scripts/clean-up.sh'), 'DiskNotFound'];

function pathOf(name) {
  return `controllers/${name}.ts`;
}

function reasonsIn(path) {
  const given = new RegExp(`\\b(?:${TAKERS})\\([^'\`;]*'([A-Z]\\w+)'`, 'g');
  const spelt = /(?<!Waiting\(\s*)'([A-Z]\w*[a-z][A-Z]\w+)'/g;
  const pattern = path.endsWith('.sh') ? /\bfail ([A-Z]\w+)/g : TABLES.map(pathOf).includes(path) ? spelt : given;
  const text = sources.get(path).replaceAll(/pass\.event\(.*/g, '');
  return [...text.matchAll(pattern)].map(([, reason]) => reason);
}

const firstCells = readFileSync('docs/troubleshooting.md', 'utf8').match(/^\| `[^|]+/gm);
const documented = firstCells.flatMap((cell) => cell.match(/(?<=`)\w+(?=`)/g));

test('every reason for a stall has a row in docs/troubleshooting.md', () => {
  const reasons = [...new Set([...sources.keys()].flatMap(reasonsIn))].filter((reason) => !HANDLED.includes(reason));
  expect(reasons).toEqual(expect.arrayContaining(['ServerOff', 'HCloudLimitReached', 'ImageDigestMismatch']));
  expect(reasons.filter((reason) => !documented.includes(reason))).toEqual([]);
});

test('a reason that is not spelt out at its Stalled comes from a place that this test knows', () => {
  const indirect = [...sources].filter(([, text]) => /new Stalled\((?!\s*')/.test(text)).map(([path]) => path);
  expect(indirect.filter((path) => ![...TABLES, ...RELAYS].map(pathOf).includes(path))).toEqual([]);
});

test('no row outlives its reason', () => {
  const words = new Set([...sources.values()].join().match(/\w+/g));
  expect(documented.filter((reason) => !words.has(reason))).toEqual([]);
});
