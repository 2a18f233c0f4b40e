import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { outputOf } from '../../harness/command.ts';
import { sha256Of } from '../../harness/dedicated/disk-images.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import { PUBLIC } from './network.ts';

export interface Mirror {
  url: string;
  version: string;
  /** Adds a file. */
  offer(path: string, content: Buffer): { url: string; sha256: string };
}

/** Offers the Kubernetes programs on PATH to the server, laid out as the project's own downloads are. */
export async function startMirror(sandbox: Sandbox): Promise<Mirror> {
  const version = /v\d+\.\d+\.\d+/.exec(await outputOf(['kubeadm', 'version', '--output=short']))?.[0] ?? '';
  const files = new Map<string, Buffer | string>();
  for (const program of ['kubeadm', 'kubelet', 'kubectl']) {
    const content = readFileSync((await outputOf(['which', program])).trim());
    const path = `/${version}/bin/linux/amd64/${program}`;
    files.set(path, content).set(`${path}.sha256`, sha256Of(content));
  }
  const server = createServer(({ url = '' }, response) => {
    response.writeHead(files.has(url) ? 200 : 404).end(files.get(url));
  });
  await once(server.listen(0, PUBLIC.gateway), 'listening');
  sandbox.onStop(() => server.close().closeAllConnections());
  const url = `http://${PUBLIC.gateway}:${(server.address() as AddressInfo).port}`;
  const offer: Mirror['offer'] = (path, content) => {
    files.set(path, content);
    return { url: url + path, sha256: sha256Of(content) };
  };
  return { url, version, offer };
}
