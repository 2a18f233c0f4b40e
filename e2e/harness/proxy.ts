import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { Authority } from './kubernetes/authority.ts';
import type { Sandbox } from './sandbox.ts';

/**
 * For Go programs whose Hetzner endpoints are fixed. This proxy answers for both APIs from the simulators, and connects
 * to nothing else. Resolves to the variables that make a program use it.
 */
export async function startProxy(sandbox: Sandbox): Promise<NodeJS.ProcessEnv> {
  const { address, folder } = sandbox.surroundings;
  const simulators = new Map([
    ['api.hetzner.cloud:443', new URL(String(sandbox.operatorEnv.HCLOUD_ENDPOINT))],
    ['robot-ws.your-server.de:443', new URL(String(sandbox.operatorEnv.ROBOT_ENDPOINT))],
  ]);
  const authority = await Authority.create();
  const identity = await authority.issue(
    'CN=hetzner',
    [...simulators.keys()].map((host) => host.replace(':443', '')),
  );
  const proxy = createServer().on('connect', ({ url = '' }, socket) => {
    const simulator = simulators.get(url);
    if (!simulator) return void socket.destroy();
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    const client = new TLSSocket(socket, { isServer: true, ...identity });
    pipeline(
      client,
      connect({ host: simulator.hostname, port: Number(simulator.port), noDelay: true }),
      client,
      () => {},
    );
  });
  await once(proxy.listen(0, address), 'listening');
  sandbox.onStop(() => proxy.close());
  const { port } = proxy.address() as AddressInfo;
  const trusted = join(folder, `proxy-${port}.crt`);
  writeFileSync(trusted, authority.identity.cert);
  return { HTTPS_PROXY: `http://${address}:${port}`, SSL_CERT_FILE: trusted };
}
