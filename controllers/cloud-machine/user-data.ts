import { type BootstrapData, DEFAULT_FORMAT } from '../../domain/clusters/bootstrap-data.ts';
import type { Image } from '../../hetzner/cloud/catalogue.ts';
import { Stalled } from '../../operator/outcomes.ts';

const MAX_BYTES = 32 * 1024;

/** User data is text. An archive that is too large unpacked goes as base64, which cloud-init and Talos decode. */
export function userDataOf({ bytes, text, isGzipped, format }: BootstrapData): string {
  const packed = isGzipped && [DEFAULT_FORMAT, 'talos'].includes(format) ? [bytes.toString('base64')] : [];
  const forms = [text, ...packed];
  const fitting = forms.find((form) => Buffer.byteLength(form) <= MAX_BYTES);
  if (fitting) return fitting;
  const size = Math.min(...forms.map((form) => Buffer.byteLength(form)));
  const remedy = 'roll out a machine with less, such as by moving large files into the image';
  throw new Stalled('UserDataTooLarge', `The bootstrap data has ${size} bytes, and Hetzner takes 32 KiB: ${remedy}`);
}

/** Hetzner's own images run cloud-init, so they cannot read Ignition. A snapshot may run either, and is not checked. */
export function checkImageReads({ format }: BootstrapData, image: Image): void {
  if (format !== 'ignition' || image.type === 'snapshot') return;
  const remedy =
    'roll out a machine whose spec.imageName is a snapshot that runs Ignition, or whose format is cloud-config';
  throw new Stalled(
    'BootstrapDataInvalid',
    `The bootstrap data's format is ignition, which Hetzner's image ${image.name} does not read: ${remedy}`,
  );
}
