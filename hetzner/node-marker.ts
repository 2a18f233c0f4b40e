import { type Static, Type } from 'typebox';
import { checked } from './validation.ts';

// The marker file, which an install writes to identify the node on its disks. A clean-up removes it.

export const MARKER_PATH = '/etc/capi-hetzner/node.json';
/** A whole-disk image is written unchanged, so its marker file lies beside the bootstrap data. */
export const IMAGE_MARKER_NAME = 'capi-hetzner.json';

const nodeMarker = Type.Object({
  node: Type.String({ maxLength: 253 }),
  /** As namespace/name. Its UID would not survive `clusterctl move`. */
  machine: Type.String({ maxLength: 512 }),
  /** Tells apart two clusters whose machines have the same names. */
  bootstrapDataSha256: Type.String(),
});
export type NodeMarker = Static<typeof nodeMarker>;

export function markerIn(text = ''): NodeMarker | undefined {
  try {
    return checked(nodeMarker, JSON.parse(text), (problem) => new Error(problem));
  } catch {
    // There is no marker file, or it is half written.
    return undefined;
  }
}
