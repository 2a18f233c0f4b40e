import { existsSync, mkdirSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { CAPI_BIN_DIR, PROVIDERS } from '../../harness/cluster-api/real.ts';
import { CSI_BIN_DIR } from '../../harness/csi.ts';
import { sha256Of } from '../../harness/dedicated/disk-images.ts';
import { GUEST } from './hetzner/containers.ts';
import { run } from './programs.ts';

/** The operator's image, as `docker save` writes it. */
export const { IMAGE_ARCHIVE } = process.env;
/** Each gets an image if `CSI_BIN_DIR` has it. */
export const CSI_PROGRAMS = ['hcloud-csi-driver', 'csi-node-driver-registrar'];

const PATH = 'PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin';
const OCI = 'application/vnd.oci.image';
export const MANIFEST_TYPE = `${OCI}.manifest.v1+json`;

interface Descriptor {
  mediaType: string;
  digest: string;
  size: number;
}

/** A registry's content. */
class Images {
  /** By digest: the content itself, or its file. */
  readonly blobs = new Map<string, Buffer | string>();
  /** By name, with the tag where it matters. */
  readonly manifests = new Map<string, Descriptor>();

  addLayer(path: string, sha256 = sha256Of(readFileSync(path))): Descriptor {
    this.blobs.set(`sha256:${sha256}`, path);
    return { mediaType: `${OCI}.layer.v1.tar`, digest: `sha256:${sha256}`, size: statSync(path).size };
  }

  /** By default it runs the program of its own name. */
  add(name: string, layers: Descriptor[], settings: object = { Entrypoint: [name.split(':')[0]], Env: [PATH] }): void {
    const config = this.#addJson(`${OCI}.config.v1+json`, {
      os: 'linux',
      architecture: 'amd64',
      config: settings,
      rootfs: { type: 'layers', diff_ids: layers.map(({ digest }) => digest) },
    });
    const manifest = { schemaVersion: 2, mediaType: MANIFEST_TYPE, config, layers };
    this.manifests.set(name, this.#addJson(MANIFEST_TYPE, manifest));
  }

  /** Takes the layers and settings of the image that `docker save` has written. */
  async load(name: string, archive: string, folder: string): Promise<void> {
    mkdirSync(folder);
    await run(['tar', '--extract', `--file=${archive}`, `--directory=${folder}`]);
    const textOf = (file: string): string => readFileSync(join(folder, file), 'utf8');
    const [saved]: [{ Config: string; Layers: string[] }] = JSON.parse(textOf('manifest.json'));
    const layers = saved.Layers.map((file) => this.addLayer(join(folder, file)));
    this.add(name, layers, JSON.parse(textOf(saved.Config)).config);
  }

  #addJson(mediaType: string, value: object): Descriptor {
    const content = Buffer.from(JSON.stringify(value));
    const digest = `sha256:${sha256Of(content)}`;
    this.blobs.set(digest, content);
    return { mediaType, digest, size: content.length };
  }
}

/** But for the operator's, each image is the pods' base, and perhaps a layer with one program. */
export async function gatherImages(programs: string, layers: string, folder: string): Promise<Images> {
  const images = new Images();
  const pack = async (name: string, ...sources: string[]): Promise<Descriptor> => {
    const path = join(folder, `${name}.tar`);
    await run(['tar', '--create', `--file=${path}`, '--owner=0', '--group=0', '--mode=a+rX', ...sources]);
    return images.addLayer(path);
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
  if (!IMAGE_ARCHIVE) return images;
  await images.load('capi-hetzner', IMAGE_ARCHIVE, join(folder, 'operator-image'));
  for (const { image, program } of PROVIDERS) {
    const source = ['--dereference', '--transform=s|.*|manager|', `--directory=${CAPI_BIN_DIR}`, program];
    images.add(image, [base, await pack(image, ...source)], { User: '65532' });
  }
  return images;
}
