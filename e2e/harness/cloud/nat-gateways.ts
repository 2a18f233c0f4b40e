import { createServer, type Server } from 'node:net';
import { PROBE_PORTS } from '../../../hetzner/nat-gateway.ts';
import type { SimulatedServer } from './model.ts';

export function isNatGateway({ userData }: SimulatedServer): boolean {
  return Boolean(userData?.includes('nat-gateway.service'));
}

/**
 * Stands for the script on each NAT gateway whose address is on loopback; the cluster lab runs the real one. Loopback
 * refuses every port and can drop none, so the port that a gateway drops gets a listener that says nothing.
 */
export class NatGatewayStandIns {
  readonly #listeners = new Map<SimulatedServer, Server>();
  readonly #broken = new Set<SimulatedServer>();

  onBoot(server: SimulatedServer): void {
    if (isNatGateway(server) && !this.#broken.has(server)) this.answer(server);
  }

  /** Until its next boot. `from: 'inside'` is for an operator whose own traffic goes through this gateway. */
  answer(server: SimulatedServer, from: 'outside' | 'inside' = 'outside'): void {
    this.hang(server);
    if (!server.ipv4?.startsWith('127.')) return;
    const listener = createServer((socket) => socket.on('error', () => {}).resume());
    this.#listeners.set(server, listener);
    listener.listen(PROBE_PORTS[from === 'outside' ? 'inside' : 'outside'], server.ipv4).unref();
  }

  /** It stops answering until its next boot. The Cloud API goes on saying that it runs. */
  hang(server: SimulatedServer): void {
    this.#listeners.get(server)?.close();
    this.#listeners.delete(server);
  }

  /** Like `hang`, and no reset helps. */
  breakDown(server: SimulatedServer): void {
    this.#broken.add(server);
    this.hang(server);
  }

  isAnswering(server: SimulatedServer): boolean {
    return this.#listeners.has(server);
  }
}
