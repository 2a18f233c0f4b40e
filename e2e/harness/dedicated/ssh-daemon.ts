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

/** Real SSH: root logs in by key, and runs commands. */
export class SshDaemon {
  readonly #listener: Server;
  readonly #sockets = new Set<Socket>();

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
      client.on('session', (accept) => {
        accept().on('exec', (acceptExec, _reject, { command }) => {
          serve(acceptExec(), options.start(command)).catch(() => client.end());
        });
      });
    });
    this.#listener = createServer({ noDelay: true }, (socket) => {
      options.onConnection();
      this.#sockets.add(socket.on('close', () => this.#sockets.delete(socket)));
      server.injectSocket(socket);
    });
  }

  dropConnections(): void {
    for (const socket of this.#sockets) socket.destroy();
  }

  close(): void {
    this.#listener.close();
    this.dropConnections();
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
