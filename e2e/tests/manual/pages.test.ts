import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { shellBlocksOf } from '../../harness/manual.ts';

/** The blocks of the tutorial and the how-tos that cannot run in the sandbox, and why. */
const NOT_RUN = {
  'tutorial: Create a management cluster': 'needs a container engine, and kind',
  'tutorial: Install the provider': "is the same as the how-to's, which the journeys type",
  'how-to/create-from-a-flavour: Add a CNI': "needs pods, and Cilium's images",
  'how-to/configure-the-operator: Read the log': 'needs a pod',
  'how-to/install: Build the image and the release': 'needs a registry; make test-image builds the image',
  'how-to/install: Install the command': 'installs globally; make test-package installs it elsewhere',
  'how-to/practise-in-the-sandbox: Start it': 'runs until it is interrupted; the how-tos run in what it builds',
  "how-to/run-talos: Install Talos's providers": 'downloads them',
  'how-to/use-hccm: Fetch it': 'downloads it',
  'how-to/use-volumes: Fetch the chart': 'downloads it',
};

const read = (path) => readFileSync(path, 'utf8');
const filesIn = (folder, ending) =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .filter((name) => ending.test(name))
    .map((name) => `${folder}/${name}`);
const proseOf = (path) => read(path).replaceAll(/```[^]*?```/g, '');

const PAGES = ['README.md', 'CHANGELOG.md', ...filesIn('docs', /\.md$/)];

/** As GitHub makes them. */
function anchorsOf(path) {
  const headings = proseOf(path).match(/(?<=^#+ ).+/gm) ?? [];
  return headings.map((text) =>
    text
      .toLowerCase()
      .replaceAll(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    from: page,
    path: path ? join(dirname(page), path) : page,
    anchor,
  }));
}

const leadsNowhere = ({ path, anchor }) => !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));

test('every relative link leads to a file, and to a heading in it', () => {
  expect(PAGES.flatMap(linksOf).filter(leadsNowhere)).toEqual([]);
});

test('every page that the code or the configuration names exists', () => {
  const folders = ['api', 'time', 'operator', 'hetzner', 'domain', 'controllers', 'cli', 'config', 'e2e', 'tools'];
  const files = ['Makefile', '.oxlintrc.json', ...folders.flatMap((folder) => filesIn(folder, /\.(ts|sh|yaml)$/))];
  const named = files.flatMap((from) =>
    [...read(from).matchAll(/\b(docs\/[\w/-]+\.md)(?:#([\w-]+))?/g)].map(([, path, anchor]) => ({
      from,
      path,
      anchor,
    })),
  );
  expect(named.filter(leadsNowhere)).toEqual([]);
});

test("the README's table has every page", () => {
  expect(linksOf('README.md').map(({ path }) => path)).toEqual(expect.arrayContaining(PAGES.slice(1)));
});

test('every shell block of the tutorial and the how-tos is followed by a test, or is known not to run here', () => {
  const blocks = PAGES.flatMap((path) => /^docs\/(tutorial|how-to\/.+)\.md$/.exec(path)?.[1] ?? []).flatMap((page) =>
    shellBlocksOf(page).map(({ heading }) => `${page}: ${heading}`),
  );
  const calls = filesIn('e2e', /\.ts$/).flatMap((path) => [
    ...read(path).matchAll(/\.follow\(\s*'(.+?)',\s*(['"])(.+?)\2/g),
  ]);
  const followed = new Set(calls.map(([, page, , heading]) => `${page}: ${heading}`));
  // A second block under a heading would never be typed, and shows here as one too many.
  expect(blocks.sort()).toEqual([...followed, ...Object.keys(NOT_RUN)].sort());
});

test('the tutorial installs the provider as the how-to does', () => {
  const commandsOf = (page, heading) => shellBlocksOf(page).find((block) => block.heading === heading)?.commands;
  expect(commandsOf('tutorial', 'Install the provider')).toContain(
    commandsOf('how-to/install', 'Install with clusterctl'),
  );
});
