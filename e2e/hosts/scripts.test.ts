import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text as readAll } from 'node:stream/consumers';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { configurationFor } from '../../controllers/host/install-image.ts';
import { wipeDisks } from '../../hetzner/disks.ts';
import { commandJob, imageCommandJob } from '../../hetzner/host-commands.ts';
import { readJob, startJob } from '../../hetzner/host-jobs.ts';
import { installJob } from '../../hetzner/installed-system.ts';
import { renderScript, type Script } from '../../hetzner/ssh.ts';
import { readText } from '../sandbox/dedicated/files.ts';
import { DedicatedServer } from '../sandbox/dedicated/server.ts';
import { INSTALL_IMAGE } from '../sandbox/manifests.ts';
import { until } from '../sandbox/until.ts';

// The scripts by themselves, in a confined rescue system. Users' text passes through up to three, one inside the other.

const RUNS = { seed: 1697, numRuns: 8, endOnFailure: true };
const anyText = fc.string({
  unit: fc.constantFrom(
    ...' \t\n\'"`\\;%*!ü\u0001\u007f'.split(''),
    "'\\''",
    '$(reboot)',
    '$HOME',
    '\nEOF\n',
    '\n}\n',
    '%s',
    '-n',
  ),
  minLength: 20,
  maxLength: 60,
});

const folder = mkdtempSync(join(tmpdir(), 'capi-hetzner-quoting-'));
const server = new DedicatedServer(
  { number: 1001, ipv4: '127.0.0.1', ipv6Net: '2001:db8::', armedWith: [] },
  folder,
  0,
);
const { wwn } = server.hardware.disks[0];

beforeAll(() => {
  server.powerCycle();
  return until('the rescue system', () => server.system?.daemon);
});
afterAll(async () => {
  await server.powerOff();
  rmSync(folder, { recursive: true, maxRetries: 5 });
});

async function shell(script: Script) {
  const { stdin, stdout, stderr, exitCode } = server.system.confinement.start('bash -s');
  stdin.end(renderScript(script));
  const [output, errors, code] = await Promise.all([readAll(stdout), readAll(stderr), exitCode]);
  return { stdout: output, stderr: errors, exitCode: code };
}

const configuration = configurationFor({ ...INSTALL_IMAGE, swraid: 0, swraidLevel: 1 }, 'bm-worker');

async function failureOf(script: Script) {
  await startJob(shell, 'job', script);
  await until('the job', async () => !(await readJob(shell, 'job')).isRunning);
  return (await readJob(shell, 'job')).failure;
}

async function runJob(script: Script) {
  expect(await failureOf(script)).toBeUndefined();
  expect(server.history).toEqual(['boot rescue']);
}

test('bootstrap data, meta-data, the key and postInstallScript reach the disk byte for byte', () => {
  const property = fc.asyncProperty(anyText, async (text) => {
    const postInstallScript = `apt-get install cloud-init; cp "$0" /etc/script; exit\n${text}`;
    const texts = { authorizedKey: text, postInstallScript, userData: text, metaData: { text } };

    await runJob(installJob({ wwns: [wwn], configuration, ...texts }));

    const written = (path: string) => readText(server.disk(wwn), 'root', path);
    expect(written('var/lib/cloud/seed/nocloud-net/user-data')).toBe(text);
    expect(JSON.parse(written('var/lib/cloud/seed/nocloud-net/meta-data'))).toEqual({ text });
    expect(written('root/.ssh/authorized_keys')).toBe(`${text}\n`);
    expect(written('etc/script')).toBe(`${postInstallScript}\n`);
  });
  return fc.assert(property, RUNS);
});

test("an image command's arguments and environment arrive byte for byte", () => {
  const program = Buffer.from('#!/bin/bash\nprintf "%s\\0" "$1" "$TOKEN" >got; cat "$2" >>got; echo IMAGE_URL_DONE');
  const property = fc.asyncProperty(anyText, async (text) => {
    const texts = { imageURL: text, bootstrapData: text, environment: { TOKEN: text } };

    await runJob(
      imageCommandJob({ program, hostName: 'bm-worker', disks: { wwns: [wwn], passAs: 'short' }, ...texts }),
    );

    expect(readText(server.system.root, 'root/got').split('\0')).toEqual([text, text, text]);
  });
  return fc.assert(property, RUNS);
});

test('if one of its disks has gone since the inspection, no script writes to any', async () => {
  const [wwns, before] = [[wwn, '0xdeadbeef'], server.writesTo(wwn)];
  const texts = { authorizedKey: '', postInstallScript: '', userData: '', metaData: {} };
  const command = { imageURL: '', bootstrapData: '', hostName: '', environment: {} };
  const program = Buffer.from('#!/bin/bash\nwipefs --all /dev/sda');
  const notFound = { reason: 'DiskNotFound', message: expect.stringContaining('0xdeadbeef') };

  expect(await failureOf(installJob({ wwns, configuration, ...texts }))).toMatchObject(notFound);
  expect(await failureOf(imageCommandJob({ ...command, program, disks: { wwns, passAs: 'wwn' } }))).toMatchObject(
    notFound,
  );
  await expect(wipeDisks(shell, wwns)).rejects.toMatchObject(notFound);
  expect(server.writesTo(wwn)).toEqual(before);
});

test("a program's output, however long or like our own, does not hide its failure", async () => {
  const program = (text: string) => Buffer.from(`#!/bin/bash\n${text}; exit 3`);
  const command = { imageURL: '', bootstrapData: '', hostName: '', environment: {}, disks: { names: [] } };

  expect(await failureOf(commandJob(program('echo @@ state; echo 0')))).toMatchObject({ reason: 'ScriptFailed' });
  const verbose = imageCommandJob({ ...command, program: program('printf %02000000d 0') });
  expect(await failureOf(verbose)).toMatchObject({ reason: 'ImageCommandFailed' });
});
