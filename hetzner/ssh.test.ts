import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import ssh2 from 'ssh2';
import {
  HostKeyMismatch,
  MAX_OUTPUT_BYTES,
  probeHostKey,
  renderScript,
  runScript,
  SshLoginRefused,
  SshOutputTooLong,
  SshUnreachable,
} from './ssh.ts';
import { sha256Fingerprint } from './ssh-keys.ts';

describe('renderScript', () => {
  const SYNTAX = [
    "'",
    '"',
    '\\',
    '$',
    '`',
    '\n',
    '\r',
    ' ',
    '\t',
    '*',
    '~',
    '!',
    '#',
    ';',
    '(',
    ')',
    '}',
    '[0]=',
    '$(echo ran)',
    '\x01',
    '\x7f',
    'é',
  ];
  const anyText = fc
    .string({ unit: fc.oneof(fc.constantFrom(...SYNTAX), fc.string({ unit: 'binary', maxLength: 2 })) })
    .filter((text) => !text.includes('\0'));

  test.each(['C', 'C.UTF-8'])('keeps any text as text in real bash, in the locale %s', (LC_ALL) => {
    const property = fc.property(anyText, fc.array(anyText), (one, many) => {
      const input = renderScript({ text: `printf '%s\\0' "$one" "\${many[@]}"`, variables: { one, many } });
      const output = execFileSync('bash', ['-s'], { input, env: { PATH: process.env.PATH, LC_ALL }, encoding: 'utf8' });
      expect(output.split('\0').slice(0, -1)).toEqual([one, ...many]);
    });
    fc.assert(property, { seed: 1, numRuns: 100 });
  });

  test('refuses NUL, which bash would drop', () => {
    expect(() => renderScript({ text: ':', variables: { name: 'a\0b' } })).toThrow('NUL');
  });

  test('runs nothing of a script that is cut short', () => {
    const whole = renderScript({ text: 'echo first\necho second' });
    expect(spawnSync('bash', ['-s'], { input: whole.slice(0, whole.indexOf('second')), encoding: 'utf8' }).stdout).toBe(
      '',
    );
  });
});

describe('over SSH', () => {
  const newKey = () =>
    generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' });
  const blobOf = (key) => ssh2.utils.parseKey(key).getPublicSSH();
  const [hostKey, privateKey] = [newKey(), newKey()];
  const fingerprint = sha256Fingerprint(blobOf(hostKey));
  let heard: string[];
  let target;

  const server = new ssh2.Server({ hostKeys: [hostKey] }, (client) => {
    client.on('error', () => {});
    client.on('authentication', (login) => {
      heard.push(login.username);
      if (login.method === 'publickey' && login.key.data.equals(blobOf(privateKey))) login.accept();
      else login.reject();
    });
    client.on('session', (accept) =>
      accept().on('exec', (accept, _reject, { command }) => {
        heard.push(command);
        const [channel, bash] = [accept(), spawn('bash', ['-s'])];
        for (const stream of [channel, channel.stderr]) stream.on('error', () => {});
        channel.pipe(bash.stdin);
        bash.stdout.pipe(channel, { end: false });
        bash.stderr.pipe(channel.stderr, { end: false });
        client.on('close', () => bash.kill());
        bash.on('close', (code) => {
          if (code === null) return client.end();
          channel.exit(code);
          channel.end();
        });
      }),
    );
  });

  beforeAll(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    target = { host: '127.0.0.1', port: server.address().port, privateKey, hostKeys: ['another', fingerprint] };
  });
  beforeEach(() => void (heard = []));
  afterAll(() => void server.close());

  test('a script gives its output and exit code, and its variables are not in the command line', async () => {
    const script = { text: 'echo "$token"; cat; echo warning >&2; exit 3', variables: { token: 'sesame' } };
    expect(await runScript(target, script)).toEqual({ exitCode: 3, stdout: 'sesame\n', stderr: 'warning\n' });
    expect(heard.at(-1)).toBe('bash -s');
  });

  test.each([[['another']], [[]]])('a server whose key is not among %j gets no login', async (hostKeys) => {
    const error = await runScript({ ...target, hostKeys }, { text: ':' }).catch((error) => error);
    expect(error).toBeInstanceOf(HostKeyMismatch);
    expect(error.message).toContain(fingerprint);
    expect(heard).toEqual([]);
  });

  test('a probe learns the host key with no login', async () => {
    expect(await probeHostKey(target)).toBe(fingerprint);
    expect(heard).toEqual([]);
  });

  test('a refused key, a cut connection and a timeout are told apart from a script that failed', async () => {
    await expect(runScript({ ...target, privateKey: newKey() }, { text: ':' })).rejects.toBeInstanceOf(SshLoginRefused);
    await expect(runScript(target, { text: 'kill $$' })).rejects.toBeInstanceOf(SshUnreachable);
    await expect(runScript(target, { text: 'exec sleep 60', timeoutMs: 100 })).rejects.toThrow('timed out');
  });

  test.each(['', '>&2'])('endless output %s is cut off', async (redirection) => {
    await expect(runScript(target, { text: `exec yes ${redirection}` })).rejects.toBeInstanceOf(SshOutputTooLong);
  });

  test('output of just the limit arrives whole', async () => {
    const { stdout } = await runScript(target, { text: `head -c ${MAX_OUTPUT_BYTES} /dev/zero` });
    expect(stdout.length).toBe(MAX_OUTPUT_BYTES);
  });
});
