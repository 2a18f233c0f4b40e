import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { Registry } from 'prom-client';

export interface BindAddress {
  host?: string;
  port: number;
}

type Routes = Record<string, () => Promise<[status: number, body: string]>>;

async function serve({ host, port }: BindAddress, routes: Routes): Promise<Server> {
  const server = createServer((request, response) => {
    const path = request.url?.split('?')[0] ?? '';
    const reply = Object.hasOwn(routes, path) ? routes[path]?.() : undefined;
    void (reply ?? Promise.resolve([404, 'not found\n'] as const))
      .catch((error: Error) => [500, `${error.message}\n`] as const)
      .then(([status, body]) => response.writeHead(status, { 'Content-Type': 'text/plain; version=0.0.4' }).end(body));
  });
  await once(server.listen(port, host), 'listening');
  return server.unref();
}

export function serveMetrics(address: BindAddress, registry: Registry): Promise<Server> {
  return serve(address, { '/metrics': async () => [200, await registry.metrics()] });
}

/** `obstacle` says why the process is not ready, if it is not. */
export function serveProbes(address: BindAddress, obstacle: () => Promise<string | undefined>): Promise<Server> {
  return serve(address, {
    '/healthz': async () => [200, 'ok\n'],
    '/readyz': async () => {
      const reason = await obstacle();
      return reason ? [503, `${reason}\n`] : [200, 'ok\n'];
    },
  });
}
