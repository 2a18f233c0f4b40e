import type { Image, ServerType } from '../../hetzner/cloud/catalogue.ts';
import { namesOf } from '../../operator/messages.ts';
import { Stalled } from '../../operator/outcomes.ts';

const IMAGE_LABEL = 'caph-image-name';

/** An ID wins over a name or label, and those over a description. */
export function chooseImage(images: Image[], imageName: string, { name: typeName, architecture }: ServerType): Image {
  const wanted = imageName.trim();
  const ranks = [
    images.filter(({ id }) => String(id) === wanted),
    images.filter(({ name, labels }) => name === wanted || labels[IMAGE_LABEL] === wanted),
    images.filter(({ description }) => description === wanted),
  ];
  const fitting = ranks.map((rank) => rank.filter((image) => image.architecture === architecture));
  const [image, ...others] = fitting.find((rank) => rank.length > 0) ?? [];
  if (!image) {
    const problem = ranks.some((rank) => rank.length > 0)
      ? `The image "${wanted}" does not exist for ${architecture}, which ${typeName} needs`
      : `No image has the name, ID, description or ${IMAGE_LABEL} label "${wanted}"`;
    throw new Stalled('ImageNotFound', `${problem}: create it, or roll out a machine with another spec.imageName`);
  }
  if (others.length === 0) {
    if (image.status === 'available') return image;
    throw new Stalled('ImageNotAvailable', `The image ${image.id} is ${image.status}: wait for it, or use another`);
  }
  const listed = [image, ...others].map(({ id, description }) => `${id} (${description})`);
  const remedy = 'delete or relabel all but one, or roll out a machine with an ID in spec.imageName';
  throw new Stalled('ImageAmbiguous', `"${wanted}" fits the images ${namesOf(listed)}: ${remedy}`);
}

/** The image must exist for every type of a template, and fit on the disk of at least one. */
export function checkTemplateImage(images: Image[], imageName: string, types: ServerType[]): void {
  const sizes = types.map((type) => ({ needed: chooseImage(images, imageName, type).disk_size ?? 0, has: type.disk }));
  if (sizes.some(({ needed, has }) => needed <= has)) return;
  const cause = `The image "${imageName.trim()}" needs a disk of ${sizes[0]?.needed} GB, which none of the types has`;
  throw new Stalled('ImageNotAvailable', `${cause}: use a larger type, or an image from a smaller server`);
}
