import ssh2 from 'ssh2';
import { sha256Fingerprint } from './ssh-keys.ts';

export interface SshTarget {
  host: string;
  port: number;
}

export interface Script {
  /** Bash, run as root. */
  text: string;
  /** Shell variables for it. They travel on standard input, so they may hold secrets and any text. */
  variables?: Record<string, string | string[]>;
  timeoutMs?: number;
}

export interface ScriptResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** Nothing answered, or the connection broke. A script may have run, in part or whole. */
export class SshUnreachable extends Error {}
export class SshLoginRefused extends Error {}
export class SshOutputTooLong extends Error {}

/** The server is not the one that we expect. It has been sent nothing. */
export class HostKeyMismatch extends Error {
  readonly fingerprint: string;

  constructor(host: string, fingerprint: string) {
    super(`${host} presents the unexpected host key SHA256:${fingerprint}`);
    this.fingerprint = fingerprint;
  }
}

const CONNECT_TIMEOUT_MS = 10_000;
const SCRIPT_TIMEOUT_MS = 60_000;
export const MAX_OUTPUT_BYTES = 2 ** 20;

function shellQuote(text: string): string {
  if (text.includes('\0')) throw new Error('Text for a shell script cannot hold a NUL character');
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** The braces make bash read all of it before it runs any, so a connection that breaks midway runs nothing. */
export function renderScript({ text, variables = {} }: Script): string {
  const assignments = Object.entries(variables).map(([name, value]) =>
    Array.isArray(value) ? `${name}=(${value.map(shellQuote).join(' ')})` : `${name}=${shellQuote(value)}`,
  );
  return ['{', ...assignments, text, '} </dev/null', ''].join('\n');
}

/** The SHA-256 fingerprint of the host key that answers, with no login. Undefined while nothing answers. */
export async function probeHostKey(target: SshTarget): Promise<string | undefined> {
  let seen: string | undefined;
  const note = (fingerprint: string): boolean => {
    seen = fingerprint;
    return false;
  };
  await connect(target, undefined, note).catch(() => {});
  return seen;
}

/** Runs one script on the server that has one of these host keys, given as SHA-256 fingerprints. */
export async function runScript(
  target: SshTarget & { privateKey: string; hostKeys: string[] },
  script: Script,
): Promise<ScriptResult> {
  const input = renderScript(script);
  const client = await connect(target, target.privateKey, (fingerprint) => target.hostKeys.includes(fingerprint));
  let deadline: NodeJS.Timeout | undefined;
  try {
    return await new Promise<ScriptResult>((resolve, reject) => {
      const broken = (cause: string): void => reject(new SshUnreachable(`SSH to ${target.host} ${cause}`));
      deadline = setTimeout(broken, script.timeoutMs ?? SCRIPT_TIMEOUT_MS, 'timed out');
      client.on('close', () => broken('was cut off'));
      client.exec('bash -s', (error, channel) => {
        if (error) return broken(`failed: ${error.message}`);
        const tooLong = (): void => reject(new SshOutputTooLong(`${target.host} printed more than 1 MiB`));
        const [stdout, stderr] = [collect(channel, tooLong), collect(channel.stderr, tooLong)];
        channel.on('close', (exitCode: unknown) => {
          if (typeof exitCode === 'number') resolve({ exitCode, stdout: stdout(), stderr: stderr() });
          else broken('ended before the script did');
        });
        channel.end(input);
      });
    });
  } finally {
    clearTimeout(deadline);
    client.destroy();
  }
}

function collect(stream: NodeJS.ReadableStream, onTooLong: () => void): () => string {
  const chunks: Buffer[] = [];
  let size = 0;
  stream.on('data', (chunk: Buffer) => {
    size += chunk.length;
    if (size > MAX_OUTPUT_BYTES) onTooLong();
    else chunks.push(chunk);
  });
  return () => Buffer.concat(chunks).toString();
}

function connect(
  { host, port }: SshTarget,
  privateKey: string | undefined,
  isTrusted: (fingerprint: string) => boolean,
): Promise<ssh2.Client> {
  return new Promise((resolve, reject) => {
    const client = new ssh2.Client();
    const hostVerifier = (key: Buffer): boolean => {
      const fingerprint = sha256Fingerprint(key);
      if (isTrusted(fingerprint)) return true;
      reject(new HostKeyMismatch(host, fingerprint));
      return false;
    };
    client.on('ready', () => resolve(client.setNoDelay()));
    client.on('close', () => reject(new SshUnreachable(`SSH to ${host} was cut off`)));
    client.on('error', (error) => {
      client.destroy();
      if (error.level === 'client-authentication') reject(new SshLoginRefused(`${host} refuses our SSH key`));
      else reject(new SshUnreachable(`SSH to ${host} failed: ${error.message}`));
    });
    client.connect({ host, port, username: 'root', privateKey, hostVerifier, readyTimeout: CONNECT_TIMEOUT_MS });
  });
}
