import { spawn } from 'node:child_process';
import { chmodSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, expect, test } from '@jest/globals';
import { failoverSetup } from '../../../hetzner/failover-unit.ts';
import { readText, writeTree } from '../../harness/dedicated/files.ts';
import { Authority } from '../../harness/kubernetes/authority.ts';
import { until } from '../../harness/until.ts';

// The script runs in real bash, with real ip and curl, in a network namespace that has nothing but loopback.

const ADDRESS = '203.0.113.200';
const PATH = `${process.env.PATH}:/usr/sbin:/sbin`;
const hasPrograms = ['ip', 'curl'].every((name) => PATH.split(':').some((folder) => existsSync(join(folder, name))));
if (!hasPrograms) process.stderr.write('Skipped the failover unit: ip or curl is missing\n');
const check = hasPrograms ? test.concurrent : test.skip;

/** It answers with the status in the file `status`, or hangs up if that is 0, and counts requests. */
const API_SERVER = `
const { readFileSync: read, appendFileSync: append } = require('node:fs');
require('node:https').createServer({ cert: read('cert'), key: read('key') }, (request, response) => {
  const status = request.url === '/livez' ? Number(read('status')) : 404;
  append('requests', '.');
  status ? response.writeHead(status).end() : response.destroy();
}).listen(6443, '127.0.0.1', () => append('listening', ''));`;

const cleanUps = [];
afterAll(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

async function boot(isFirst: boolean) {
  const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-'));
  const [[path, , script], [, , unit]] = failoverSetup({ address: ADDRESS, port: 6443, isFirst }, 0.01).files;
  const identity = await (await Authority.create()).issue('CN=kube-apiserver', [ADDRESS]);
  const stop = /^ExecStopPost=-(.+)$/m.exec(unit)[1];
  writeTree(folder, { ...identity, stop, status: '0', 'api-server.js': API_SERVER, [`etc/${basename(path)}`]: script });
  chmodSync(join(folder, 'etc', basename(path)), 0o755);
  const sandbox = [
    [
      '--unshare-user',
      '--unshare-net',
      '--unshare-pid',
      '--uid',
      '0',
      '--cap-add',
      'CAP_NET_ADMIN',
      '--die-with-parent',
    ],
    ['--ro-bind', '/', '/', '--dev', '/dev', '--proc', '/proc', '--bind', folder, folder],
    ['--tmpfs', '/etc', '--bind', join(folder, 'etc'), '/etc/capi-hetzner'],
  ].flat();
  const program = ['bash', resolve('e2e/tests/failover/unit-in-namespace.sh'), folder];
  const child = spawn('bwrap', [...sandbox, ...program], { env: { PATH }, stdio: ['pipe', 'pipe', 'inherit'] });
  const ended = new Promise((done) => child.on('close', done));
  cleanUps.push(async () => {
    child.kill('SIGKILL');
    await ended;
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const ask = async (word) => {
    child.stdin.write(`${word}\n`);
    return (await lines.next()).value.includes(`${ADDRESS}/32`);
  };
  const requests = () => readText(folder, 'requests')?.length ?? 0;
  return {
    hasAddress: () => ask('look'),
    /** Says whether it has the address when the unit has started again. */
    reboot: () => ask('restart'),
    /** Has the API server answer so, until the script has asked more often than it tolerates failures. */
    async answer(status) {
      writeTree(folder, { status: String(status) });
      const before = requests();
      await until('the requests', () => requests() > before + 12);
    },
  };
}

check(
  'the first control plane has the address before its API server runs, and across a reboot until then',
  async () => {
    const node = await boot(true);
    expect(await node.hasAddress()).toBe(true);
    await node.answer(0);
    expect([await node.hasAddress(), await node.reboot()]).toEqual([true, true]);

    await node.answer(200);
    await node.answer(500);
    expect([await node.hasAddress(), await node.reboot()]).toEqual([false, false]);
    await node.answer(200);
    expect(await node.hasAddress()).toBe(true);
  },
);

check('a joining one has it only while its own API server answers, be it by asking for a login', async () => {
  const node = await boot(false);
  expect(await node.hasAddress()).toBe(false);
  const seen = [];
  for (const status of [403, 500, 200, 0, 401]) {
    await node.answer(status);
    seen.push(await node.hasAddress());
  }
  expect(seen).toEqual([false, false, true, false, true]);
});
