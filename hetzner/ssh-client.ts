import { setTimeout as sleep } from 'node:timers/promises';
import ssh2 from 'ssh2';
import {
  HostKeyMismatch,
  renderScript,
  type Script,
  type ScriptResult,
  type SshLogin,
  SshLoginRefused,
  SshOutputTooLong,
  type SshTarget,
  SshUnreachable,
} from './ssh.ts';
import { sha256Fingerprint } from './ssh-keys.ts';

const CONNECT_TIMEOUT_MS = 10_000;
const SCRIPT_TIMEOUT_MS = 60_000;
/** A server that was reset or lost power closes no connection. A kept one that is silent for this long is replaced. */
const REUSE_TIMEOUT_MS = 3000;
/** Longer than the waits within one install, such as for a vSwitch. */
const IDLE_TIMEOUT_MS = 120_000;
const SHUTDOWN_TIMEOUT_MS = 5000;
export const MAX_OUTPUT_BYTES = 2 ** 20;

interface Connection extends SshTarget {
  client: ssh2.Client;
  privateKey?: string;
  hostKey: string;
  closed: Promise<void>;
}

/**
 * Runs scripts on one server, and keeps the connection from one script to the next. A connection carries one script at
 * a time and is closed after any failure, so it never nears OpenSSH's limit of ten sessions.
 */
export class SshClient {
  #idle?: { connection: Connection; timer: NodeJS.Timeout };
  /** After a reboot, until the server has closed the connection. A new one would only find the old system again. */
  #shutdown?: Promise<void>;

  /** The SHA-256 fingerprint of the host key that answers, with no login. Undefined while nothing answers. */
  async probeHostKey(target: SshTarget): Promise<string | undefined> {
    await this.#shutdown;
    const failure: unknown = await connect({ ...target, hostKeys: [] }).catch((error: unknown) => error);
    return failure instanceof HostKeyMismatch ? failure.fingerprint : undefined;
  }

  /** The script is sent at most once: a connection is replaced only before any of the script has left. */
  async run(login: SshLogin, script: Script): Promise<ScriptResult> {
    const [input, timeoutMs] = [renderScript(script), script.timeoutMs ?? SCRIPT_TIMEOUT_MS];
    await this.#shutdown;
    const kept = this.#takeIdle(login);
    const reused = kept && (await startBash(kept, REUSE_TIMEOUT_MS).catch(() => undefined));
    const connection = kept && reused ? kept : await connect(login);
    const result = await feed(connection, reused ?? (await startBash(connection, timeoutMs)), input, timeoutMs);
    this.close();
    const timer = setTimeout(() => this.close(), script.reboots ? SHUTDOWN_TIMEOUT_MS : IDLE_TIMEOUT_MS);
    this.#idle = { connection, timer };
    // A server may say goodbye and never close, and then not even `destroy` ends the connection.
    this.#shutdown = script.reboots ? Promise.race([connection.closed, sleep(SHUTDOWN_TIMEOUT_MS)]) : undefined;
    return result;
  }

  close(): void {
    this.#takeIdle();
  }

  /** The idle connection, if it was made with this login. Any other is closed. */
  #takeIdle(login?: SshLogin): Connection | undefined {
    const { connection, timer } = this.#idle ?? {};
    clearTimeout(timer);
    this.#idle = undefined;
    if (connection && login && isMadeWith(connection, login)) return connection;
    connection?.client.destroy();
    return undefined;
  }
}

function isMadeWith({ host, port, privateKey, hostKey }: Connection, login: SshLogin): boolean {
  const isSameTarget = host === login.host && port === login.port;
  return isSameTarget && privateKey === login.privateKey && login.hostKeys.includes(hostKey);
}

function connect({ host, port, privateKey, hostKeys }: SshTarget & Partial<SshLogin>): Promise<Connection> {
  return new Promise((resolve, reject) => {
    if (!host) throw new SshUnreachable("The server's address is not known yet");
    const client = new ssh2.Client();
    const closed = new Promise<void>((resolveClosed) => client.once('close', resolveClosed));
    let hostKey = '';
    const hostVerifier = (key: Buffer): boolean => {
      hostKey = sha256Fingerprint(key);
      if (hostKeys?.includes(hostKey)) return true;
      reject(new HostKeyMismatch(host, hostKey));
      return false;
    };
    client.on('ready', () => resolve({ client: client.setNoDelay(), host, port, privateKey, hostKey, closed }));
    client.on('close', () => reject(new SshUnreachable(`SSH to ${host} was cut off`)));
    client.on('error', (error) => {
      client.destroy();
      if (error.level === 'client-authentication') reject(new SshLoginRefused(`${host} refuses our SSH key`));
      else reject(new SshUnreachable(`SSH to ${host} failed: ${error.message}`));
    });
    // Given this way, the key is parsed only once a server answers, and not for each poll of one that is booting.
    const authHandler = privateKey ? [{ type: 'publickey' as const, username: 'root', key: privateKey }] : [];
    const readyTimeout = CONNECT_TIMEOUT_MS;
    client.connect({ host, port, username: 'root', authHandler, hostVerifier, readyTimeout });
  });
}

/** Bash waits for its input, so nothing has run yet. */
function startBash(connection: Connection, timeoutMs: number): Promise<ssh2.ClientChannel> {
  return exchange(connection, timeoutMs, (resolve, reject) => {
    connection.client.exec('bash -s', (error, channel) => {
      if (error) reject(new SshUnreachable(`SSH to ${connection.host} failed: ${error.message}`));
      else resolve(channel);
    });
  });
}

function feed(
  connection: Connection,
  bash: ssh2.ClientChannel,
  input: string,
  timeoutMs: number,
): Promise<ScriptResult> {
  const { host } = connection;
  return exchange(connection, timeoutMs, (resolve, reject) => {
    const tooLong = (): void => reject(new SshOutputTooLong(`${host} printed more than 1 MiB`));
    const [stdout, stderr] = [collect(bash, tooLong), collect(bash.stderr, tooLong)];
    bash.on('close', (exitCode: unknown) => {
      if (typeof exitCode === 'number') resolve({ exitCode, stdout: stdout(), stderr: stderr() });
      else reject(new SshUnreachable(`SSH to ${host} ended before the script did`));
    });
    // A command that reads no input may have ended already. Its exit code tells, not the failed write.
    bash.on('error', () => {}).end(input);
  });
}

/** Waits for the server's reply to a request, within a deadline. Any failure closes the connection. */
async function exchange<T>(
  { client, host }: Connection,
  timeoutMs: number,
  request: (resolve: (reply: T) => void, reject: (error: Error) => void) => void,
): Promise<T> {
  let stopWaiting = (): void => {};
  try {
    return await new Promise<T>((resolve, reject) => {
      const deadline = setTimeout(() => reject(new SshUnreachable(`SSH to ${host} timed out`)), timeoutMs);
      const onClose = (): void => reject(new SshUnreachable(`SSH to ${host} was cut off`));
      client.on('close', onClose);
      stopWaiting = () => {
        clearTimeout(deadline);
        client.off('close', onClose);
      };
      request(resolve, reject);
    });
  } catch (error) {
    client.destroy();
    throw error;
  } finally {
    stopWaiting();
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
