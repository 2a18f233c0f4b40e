import { once } from 'node:events';
import { createServer } from 'node:http';
import type { SimulatedServer } from '../../../harness/cloud/model.ts';
import type { Sandbox } from '../../../harness/sandbox.ts';
import { METADATA } from '../addresses.ts';

/**
 * The mock of the metadata service. A program that has the real one's address compiled in is given this as its HTTP
 * proxy. It reads only the path of a request, and forwards nothing.
 */
export async function startMetadata(sandbox: Sandbox, servers: () => SimulatedServer[]): Promise<void> {
  const mock = createServer(({ url = '', socket }, response) => {
    const server = servers().find(({ ipv4 }) => ipv4 === socket.remoteAddress);
    const answers: Record<string, string | undefined> = {
      '/': 'metadata',
      '/hetzner/v1/metadata/hostname': server?.name,
      '/hetzner/v1/metadata/instance-id': server && `${server.id}`,
      '/hetzner/v1/metadata/availability-zone': server && `${server.location.name}-dc1`,
    };
    const answer = answers[new URL(url, `http://${METADATA}`).pathname];
    response.writeHead(answer ? 200 : 404).end(answer);
  });
  await once(mock.listen(80, METADATA), 'listening');
  sandbox.onStop(() => mock.close().closeAllConnections());
}
