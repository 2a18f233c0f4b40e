import { once } from 'node:events';
import { createServer, type Server, type Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import ssh2 from 'ssh2';
import type { Command } from './confinement.ts';

export interface DaemonOptions {
  host: string;
  port: number;
  hostKey: string;
  authorizedKeys: string[];
  /** Undefined cuts the connection instead. */
  start: (command: string) => Promise<Command | undefined>;
  onConnection: () => void;
}

/** OpenSSH's default, for each connection. */
const MAX_SESSIONS = 10;

/** Real SSH: root logs in by key, and runs commands. */
export class SshDaemon {
  readonly #listener: Server;
  readonly #sockets = new Set<Socket>();
  #hasPower = true;

  static async listen(options: DaemonOptions): Promise<SshDaemon> {
    const daemon = new SshDaemon(options);
    await once(daemon.#listener.listen(options.port, options.host), 'listening');
    return daemon;
  }

  private constructor(options: DaemonOptions) {
    const server = new ssh2.Server({ hostKeys: [options.hostKey] }, (client) => {
      client.on('error', () => {});
      client.on('authentication', (attempt) => {
        if (isAuthorized(attempt, options.authorizedKeys)) attempt.accept();
        else attempt.reject(['publickey']);
      });
      let sessions = 0;
      client.on('session', (accept, reject) => {
        if (sessions >= MAX_SESSIONS) return reject();
        sessions++;
        accept().on('exec', (acceptExec, _reject, { command }) => {
          const channel = acceptExec().on('close', () => sessions--);
          serve(channel, options.start(command)).catch(() => this.#hasPower && client.end());
        });
      });
    });
    this.#listener = createServer({ noDelay: true }, (socket) => {
      options.onConnection();
      this.#sockets.add(socket.on('close', () => this.#sockets.delete(socket)));
      server.injectSocket(socket);
    });
  }

  get openConnections(): number {
    return this.#sockets.size;
  }

  /** Leaves each connection half open: its packets get no answer, or a TCP reset once the server has booted again. */
  losePower(hasBootedAgain: () => boolean): void {
    this.#hasPower = false;
    for (const socket of this.#sockets) {
      socket.unref().cork();
      socket.removeAllListeners('data').on('data', () => hasBootedAgain() && socket.resetAndDestroy());
    }
    this.#sockets.clear();
    this.close();
  }

  close(): void {
    this.#listener.close();
    for (const socket of this.#sockets) socket.destroy();
  }
}

function isAuthorized(attempt: ssh2.AuthContext, authorizedKeys: string[]): boolean {
  if (attempt.method !== 'publickey' || attempt.username !== 'root') return false;
  const { key: offered, signature, blob, hashAlgo } = attempt;
  return authorizedKeys.some((line) => {
    const key = ssh2.utils.parseKey(line);
    if (key instanceof Error || !key.getPublicSSH().equals(offered.data)) return false;
    return !signature || (blob !== undefined && key.verify(blob, signature, hashAlgo) === true);
  });
}

async function serve(channel: ssh2.ServerChannel, starting: Promise<Command | undefined>): Promise<void> {
  const command = await starting;
  if (!command) throw new Error('dropped');
  channel.pipe(command.stdin);
  command.stdout.pipe(channel, { end: false });
  command.stderr.pipe(channel.stderr, { end: false });
  const outputs = [command.stdout, command.stderr].map((stream) => finished(stream, { writable: false }));
  const [exitCode] = await Promise.all([command.exitCode, ...outputs]);
  if (exitCode === undefined) throw new Error('killed');
  channel.exit(exitCode);
  channel.end();
}
