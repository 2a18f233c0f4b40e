import { once } from 'node:events';
import { createReadStream, existsSync, statSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { Authority } from '../../harness/kubernetes/authority.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import { GATEWAY, MIRROR_NAME } from './addresses.ts';
import { gatherImages, MANIFEST_TYPE } from './images.ts';

export const BINARY_MIRROR = `https://${MIRROR_NAME}/release`;
export const IMAGE_REPOSITORY = `${MIRROR_NAME}/images`;

/** Serves Kubernetes' programs and images to the servers, and gives the certificate that they must trust for it. */
export async function startMirror(sandbox: Sandbox, programs: string, kubernetes: string): Promise<string> {
  const images = await gatherImages(programs, join(kubernetes, 'layers'), sandbox.surroundings.folder);

  const answer = ({ url = '', method }: IncomingMessage, response: ServerResponse): unknown => {
    const { pathname } = new URL(url, BINARY_MIRROR);
    const [, name = '', kind, reference = ''] = /^\/v2\/.*\/([^/]+)\/(manifests|blobs)\/([^/]+)$/.exec(pathname) ?? [];
    const manifest = images.manifests.get(`${name}:${reference}`) ?? images.manifests.get(name);
    const digest = reference.startsWith('sha256:') ? reference : (manifest?.digest ?? '');
    const content = pathname.startsWith('/release/') ? join(kubernetes, pathname) : images.blobs.get(digest);
    if (!content || (typeof content === 'string' && !existsSync(content))) return response.writeHead(404).end();
    response.setHeader('Content-Length', typeof content === 'string' ? statSync(content).size : content.length);
    if (kind === 'manifests') response.setHeader('Content-Type', MANIFEST_TYPE);
    if (kind) response.setHeader('Docker-Content-Digest', digest);
    if (method === 'HEAD') return response.end();
    if (typeof content !== 'string') return response.end(content);
    return createReadStream(content, { highWaterMark: 2 ** 20 }).pipe(response);
  };

  const authority = await Authority.create();
  const server = createServer(await authority.issue(`CN=${MIRROR_NAME}`, [MIRROR_NAME]), answer);
  await once(server.listen(443, GATEWAY), 'listening');
  sandbox.onStop(() => server.close().closeAllConnections());
  return authority.identity.cert;
}
