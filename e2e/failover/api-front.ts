import { once } from 'node:events';
import { connect, createServer, type Socket } from 'node:net';
import { DEFAULT_API_PORT } from '../../api/failover-ip.ts';

/** A control plane's API port: it passes connections on to the sandbox's one real workload API server. */
export class ApiFront {
  /** `silent` accepts a connection and says nothing, as a hung server does. `refusing` resets it. */
  state: 'answering' | 'silent' | 'refusing' = 'refusing';
  connections = 0;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer((socket) => this.#accept(socket));
  readonly #backend: URL;

  constructor(backend: string) {
    this.#backend = new URL(backend);
  }

  async listen(address: string): Promise<void> {
    await once(this.#server.listen(DEFAULT_API_PORT, address), 'listening');
  }

  close(): void {
    this.#server.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #accept(client: Socket): void {
    this.connections++;
    this.#sockets.add(client);
    client.on('error', () => {}).on('close', () => this.#sockets.delete(client));
    if (this.state === 'refusing') return void client.resetAndDestroy();
    if (this.state === 'silent') return void client.resume();
    const backend = connect(Number(this.#backend.port), this.#backend.hostname).on('error', () => client.destroy());
    client.on('close', () => backend.destroy());
    client.pipe(backend).pipe(client);
  }
}
