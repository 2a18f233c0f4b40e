import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { outputOf } from '../sandbox/command.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { PUBLIC } from './network.ts';

export interface Mirror {
  url: string;
  version: string;
}

/** Offers the Kubernetes programs on PATH to the server, laid out as the project's own downloads are. */
export async function startMirror(sandbox: Sandbox): Promise<Mirror> {
  const version = /v\d+\.\d+\.\d+/.exec(await outputOf(['kubeadm', 'version', '--output=short']))?.[0] ?? '';
  const files = new Map<string, Buffer | string>();
  for (const program of ['kubeadm', 'kubelet', 'kubectl']) {
    const content = readFileSync((await outputOf(['which', program])).trim());
    const path = `/${version}/bin/linux/amd64/${program}`;
    files.set(path, content).set(`${path}.sha256`, createHash('sha256').update(content).digest('hex'));
  }
  const server = createServer(({ url = '' }, response) => {
    response.writeHead(files.has(url) ? 200 : 404).end(files.get(url));
  });
  await once(server.listen(0, PUBLIC.gateway), 'listening');
  sandbox.onStop(() => server.close().closeAllConnections());
  return { url: `http://${PUBLIC.gateway}:${(server.address() as AddressInfo).port}`, version };
}
