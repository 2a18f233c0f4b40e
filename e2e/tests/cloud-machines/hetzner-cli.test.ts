import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { outputOf } from '../../harness/command.ts';
import { FILES, type World, Worlds, WRITES } from './calls.ts';

// Hetzner's own CLI drives the simulator, and each of our writes is held against the CLI's. Debian has it: hcloud-cli.

const hasCli = spawnSync('hcloud', ['version']).status === 0;
const worlds = new Worlds();
const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-hcloud-'));
beforeAll(async () => {
  for (const [name, content] of Object.entries(FILES)) {
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
  await worlds.start();
});
afterAll(() => {
  worlds.stop();
  rmSync(folder, { recursive: true });
});

function hcloud({ cloud, id }: World, command: string) {
  const words = command
    .split(' ')
    .map((word) => word.replace(/^\$(.+)/, (_, name) => String(id(name))).replace(/^@(.+)/, `${folder}/$1`));
  const env = { HOME: folder, HCLOUD_ENDPOINT: worlds.url, HCLOUD_TOKEN: cloud.token };
  return outputOf(['hcloud', '--poll-interval=50ms', ...words], env);
}

/** The one write that `work` makes, with `{ idOf: name }` for an ID that is a number. Empty fields say nothing. */
async function writeOf(world: World, work: () => Promise<unknown>) {
  const names = new Map(world.resources.map(({ id, name }) => [id, name]));
  await work();
  expect(world.cloud.writes.map(({ status }) => status < 300)).toEqual([true]);
  const [{ line, body }] = world.cloud.writes;
  const spelt = (key, value) => {
    if (key && ['null', '""', '[]', '{}'].includes(JSON.stringify(value))) return undefined;
    return names.has(value) && !/port|retries|interval|timeout/.test(key) ? { idOf: names.get(value) } : value;
  };
  return { line: line.replace(/\d+/, (id) => names.get(Number(id))), body: JSON.parse(body || '{}', spelt) };
}

(hasCli ? test.concurrent : test.skip).each(WRITES)('we send what hcloud $command sends', async (write) => {
  const [ours, theirs] = [worlds.add(), worlds.add()];
  const sent = await writeOf(ours, () => write.send(ours.project, ours.id));
  for (const field of write.beyondCli ?? []) {
    expect(sent.body).toHaveProperty(field);
    delete sent.body[field];
  }
  Object.assign(sent.body, write.cliAlsoSends);
  expect(sent).toEqual(await writeOf(theirs, () => hcloud(theirs, write.command)));
  expect([...ours.cloud.violations, ...theirs.cloud.violations]).toEqual([]);
});
