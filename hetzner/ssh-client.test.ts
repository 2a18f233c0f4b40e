import { spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import ssh2 from 'ssh2';
import { HostKeyMismatch, SshLoginRefused, SshOutputTooLong, SshUnreachable } from './ssh.ts';
import { MAX_OUTPUT_BYTES, SshClient } from './ssh-client.ts';
import { sha256Fingerprint } from './ssh-keys.ts';

const newKey = () =>
  generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' });
const blobOf = (key) => ssh2.utils.parseKey(key).getPublicSSH();
const [hostKey, privateKey] = [newKey(), newKey()];
const fingerprint = sha256Fingerprint(blobOf(hostKey));
const HELLO = { text: 'echo hello' };
const realSetTimeout = setTimeout;

let heard: string[];
let scripts: string[];
let sockets;
let listeners;
let ssh: SshClient;
let target;

function serve(client) {
  let sessions = 0;
  client.setMaxListeners(0).on('error', () => {});
  client.on('authentication', (login) => {
    heard.push(login.username);
    if (login.method === 'publickey' && login.key.data.equals(blobOf(privateKey))) login.accept();
    else login.reject();
  });
  client.on('session', (accept, reject) => {
    if (sessions >= 10) return reject();
    sessions++;
    accept().on('exec', (accept, _reject, { command }) => {
      heard.push(command);
      const [channel, bash] = [accept(), spawn('bash', ['-s'])];
      for (const stream of [channel, channel.stderr]) stream.on('error', () => {});
      channel.once('data', (script) => scripts.push(String(script))).pipe(bash.stdin);
      channel.on('close', () => sessions--);
      bash.stdout.pipe(channel, { end: false });
      bash.stderr.pipe(channel.stderr, { end: false });
      client.on('close', () => bash.kill());
      bash.on('close', (code) => {
        if (code === null) return client.end();
        channel.exit(code);
        channel.end();
      });
    });
  });
}

async function listen(onClient = serve, host = '127.0.0.1', port = 0): Promise<number> {
  const server = new ssh2.Server({ hostKeys: [hostKey], keepaliveInterval: 3_600_000 }, onClient);
  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.push(socket);
    server.injectSocket(socket);
  });
  listeners.push(listener);
  await once(listener.listen(port, host), 'listening');
  return listener.address().port;
}

async function until(holds: () => unknown): Promise<void> {
  while (!holds()) await new Promise((resolve) => realSetTimeout(resolve, 5));
}

/** As after a loss of power: the peer is told nothing, and gets no answer. Resolves at its next packet. */
function goSilent(socket) {
  socket.cork();
  return once(socket.removeAllListeners('data'), 'data');
}

beforeEach(async () => {
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] });
  [heard, scripts, sockets, listeners, ssh] = [[], [], [], [], new SshClient()];
  target = { host: '127.0.0.1', port: await listen(), privateKey, hostKeys: ['another', fingerprint] };
});
afterEach(() => {
  ssh.close();
  for (const socket of sockets) socket.destroy();
  for (const listener of listeners) listener.close();
  jest.useRealTimers();
});

test('a script gives its output and exit code, and its variables are not in the command line', async () => {
  const script = { text: 'echo "$token"; cat; echo warning >&2; exit 3', variables: { token: 'sesame' } };
  expect(await ssh.run(target, script)).toEqual({ exitCode: 3, stdout: 'sesame\n', stderr: 'warning\n' });
  expect(heard.at(-1)).toBe('bash -s');
});

test.each([[['another']], [[]]])('a server whose key is not among %j gets no login', async (hostKeys) => {
  const error = await ssh.run({ ...target, hostKeys }, HELLO).catch((error) => error);
  expect(error).toBeInstanceOf(HostKeyMismatch);
  expect(error.message).toContain(fingerprint);
  expect(heard).toEqual([]);
});

test('a probe learns the host key with no login', async () => {
  expect(await ssh.probeHostKey(target)).toBe(fingerprint);
  expect(heard).toEqual([]);
});

test('a server with no known address is unreachable', async () => {
  await expect(ssh.run({ ...target, host: undefined }, HELLO)).rejects.toBeInstanceOf(SshUnreachable);
  expect(sockets).toEqual([]);
});

test('a refused key, a cut connection and a timeout are told apart from a script that failed', async () => {
  await expect(ssh.run({ ...target, privateKey: newKey() }, HELLO)).rejects.toBeInstanceOf(SshLoginRefused);
  await expect(ssh.run(target, { text: 'kill $$' })).rejects.toBeInstanceOf(SshUnreachable);
  const slow = ssh.run(target, { text: 'exec sleep 60', timeoutMs: 100 });
  await until(() => scripts.length === 2);
  jest.advanceTimersByTime(100);
  await expect(slow).rejects.toThrow('timed out');
  await until(() => sockets.every((socket) => socket.destroyed));
});

test.each(['', '>&2'])('endless output %s is cut off', async (redirection) => {
  await expect(ssh.run(target, { text: `exec yes ${redirection}` })).rejects.toBeInstanceOf(SshOutputTooLong);
});

test('output of just the limit arrives whole', async () => {
  const { stdout } = await ssh.run(target, { text: `head -c ${MAX_OUTPUT_BYTES} /dev/zero` });
  expect(stdout.length).toBe(MAX_OUTPUT_BYTES);
});

test('a forced command that ends before it has read the script gives its own output', async () => {
  const port = await listen((client) => {
    client.on('error', () => {}).on('authentication', (login) => login.accept());
    client.on('session', (accept) =>
      accept().on('exec', (accept) => {
        const channel = accept();
        channel.exit(142);
        channel.end('Please log in as ubuntu');
      }),
    );
  });
  expect(await ssh.run({ ...target, port }, HELLO)).toMatchObject({ exitCode: 142, stdout: 'Please log in as ubuntu' });
});

test('one connection carries more scripts than sshd has sessions, failed ones too', async () => {
  for (let code = 0; code < 25; code++) expect((await ssh.run(target, { text: `exit ${code}` })).exitCode).toBe(code);
  expect(sockets).toHaveLength(1);
});

test.each([
  ['address', async () => ({ host: '127.0.0.2', port: await listen(serve, '127.0.0.2', target.port) }), 2],
  ['port', async () => ({ port: await listen() }), 2],
  ['login key', async () => ({ privateKey: newKey() }), 1],
  ['pinned host key', async () => ({ hostKeys: ['another'] }), 1],
])('a connection is not reused for another %s, and is closed', async (_title, change, scriptCount) => {
  await ssh.run(target, HELLO);
  await ssh.run({ ...target, ...(await change()) }, HELLO).catch(() => {});
  expect([sockets.length, scripts.length]).toEqual([2, scriptCount]);
  await until(() => sockets[0].destroyed);
});

test.each([
  ['closed', () => sockets[0].end()],
  ['reset at the next packet', () => goSilent(sockets[0]).then(() => sockets[0].resetAndDestroy())],
  ['left half open', () => goSilent(sockets[0]).then(() => jest.advanceTimersByTime(3000))],
])('a kept connection that was %s is replaced, and the script runs once', async (_title, breakIt) => {
  await ssh.run(target, HELLO);
  void breakIt();
  expect((await ssh.run(target, { text: 'echo again' })).stdout).toBe('again\n');
  expect([sockets.length, scripts.length]).toEqual([2, 2]);
});

test('a half-open connection is no answer, to a script or to a probe', async () => {
  await ssh.run(target, HELLO);
  listeners[0].close();
  void goSilent(sockets[0]).then(() => jest.advanceTimersByTime(3000));
  const [probe, script] = [ssh.probeHostKey(target), ssh.run(target, HELLO)];
  await expect(script).rejects.toBeInstanceOf(SshUnreachable);
  expect(await probe).toBeUndefined();
});

test.each([
  ['is cut', () => sockets[0].destroy()],
  ['falls silent until its timeout', () => [goSilent(sockets[0]), jest.advanceTimersByTime(300_000)]],
])('a script whose connection %s is not sent again', async (_title, breakIt) => {
  await ssh.run(target, HELLO);
  const running = ssh.run(target, { text: 'exec sleep 60', timeoutMs: 300_000 });
  await until(() => scripts.length === 2);
  breakIt();
  await expect(running).rejects.toBeInstanceOf(SshUnreachable);
  expect([sockets.length, scripts.length]).toEqual([1, 2]);
});

test('an idle connection is closed after two minutes, and leaves no timer', async () => {
  await ssh.run(target, HELLO);
  for (let seconds = 0; seconds < 120; seconds += 5) {
    expect(sockets[0].destroyed).toBe(false);
    jest.advanceTimersByTime(5000);
  }
  await until(() => sockets[0].destroyed && jest.getTimerCount() === 0);
});

test.each([
  ['has closed the connection', () => sockets[0].end()],
  ['has had 5 s to go down', () => jest.advanceTimersByTime(5000)],
])('after a reboot, nothing connects until the server %s', async (_title, goOn) => {
  await ssh.run(target, { text: ':', reboots: true });
  const next = ssh.run(target, HELLO);
  await new Promise((resolve) => realSetTimeout(resolve, 50));
  expect([sockets.length, scripts.length]).toEqual([1, 1]);
  goOn();
  await next;
  expect(sockets).toHaveLength(2);
});
