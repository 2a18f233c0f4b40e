import { once } from 'node:events';
import { createReadStream, existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import { join } from 'node:path';
import { CSI_BIN_DIR } from '../../harness/csi.ts';
import { sha256Of } from '../../harness/dedicated/disk-images.ts';
import { Authority } from '../../harness/kubernetes/authority.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import { GATEWAY, MIRROR_NAME } from './addresses.ts';
import { GUEST } from './hetzner/containers.ts';
import { run } from './programs.ts';

export const BINARY_MIRROR = `https://${MIRROR_NAME}/release`;
export const IMAGE_REPOSITORY = `${MIRROR_NAME}/images`;
/** Each gets an image if `CSI_BIN_DIR` has it. */
export const CSI_PROGRAMS = ['hcloud-csi-driver', 'csi-node-driver-registrar'];

const OCI = 'application/vnd.oci.image';

interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
}

/** A registry's content. Each image is the pods' base, and perhaps a layer with the program of the image's name. */
class Images {
  /** By digest: the content itself, or its file. */
  readonly blobs = new Map<string, Buffer | string>();
  /** By name, with the tag where it matters. */
  readonly manifests = new Map<string, Descriptor>();

  addLayer(path: string, sha256: string): Descriptor {
    this.blobs.set(`sha256:${sha256}`, path);
    return { mediaType: `${OCI}.layer.v1.tar`, digest: `sha256:${sha256}`, size: statSync(path).size };
  }

  add(name: string, layers: Descriptor[]): void {
    const config = this.#addJson(`${OCI}.config.v1+json`, {
      os: 'linux',
      architecture: 'amd64',
      config: { Entrypoint: [name.split(':')[0]], Env: ['PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin'] },
      rootfs: { type: 'layers', diff_ids: layers.map(({ digest }) => digest) },
    });
    const mediaType = `${OCI}.manifest.v1+json`;
    this.manifests.set(name, this.#addJson(mediaType, { schemaVersion: 2, mediaType, config, layers }));
  }

  #addJson(mediaType: string, value: object): Descriptor {
    const content = Buffer.from(JSON.stringify(value));
    const digest = `sha256:${sha256Of(content)}`;
    this.blobs.set(digest, content);
    return { mediaType, digest, size: content.length };
  }
}

async function gatherImages(programs: string, layers: string, folder: string): Promise<Images> {
  const images = new Images();
  const pack = async (name: string, ...sources: string[]): Promise<Descriptor> => {
    const path = join(folder, `${name}.tar`);
    await run(['tar', '--create', `--file=${path}`, '--owner=0', '--group=0', '--mode=a+rX', ...sources]);
    return images.addLayer(path, sha256Of(readFileSync(path)));
  };
  const base = await pack('base', `--directory=${programs}`, '.', `--directory=${join(GUEST, 'pod')}`, '.');
  for (const name of ['pause', 'web']) images.add(name, [base]);
  for (const name of readdirSync(layers).filter((file) => !file.endsWith('.sha256'))) {
    const sha256 = readFileSync(join(layers, `${name}.sha256`), 'utf8').trim();
    images.add(name, [base, images.addLayer(join(layers, name), sha256)]);
  }
  const diskPrograms = await pack('csi', `--directory=${join(GUEST, 'csi')}`, '.');
  for (const name of CSI_PROGRAMS) {
    if (!CSI_BIN_DIR || !existsSync(join(CSI_BIN_DIR, name))) continue;
    const program = await pack(name, '--dereference', '--transform=s|^|usr/bin/|', `--directory=${CSI_BIN_DIR}`, name);
    images.add(name, [base, diskPrograms, program]);
  }
  return images;
}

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
    if (kind === 'manifests') response.setHeader('Content-Type', `${OCI}.manifest.v1+json`);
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
