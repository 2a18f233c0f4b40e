/** Where a node downloads from. */
export interface Mirrors {
  /** An archive of Ubuntu's packages, or `none` for the image's own sources. */
  ubuntu: string;
  /** The folder that holds VERSION/bin/linux/ARCHITECTURE/PROGRAM. */
  binaries: string;
  /** kubeadm's `imageRepository`. */
  images: string;
}

export const NO_MIRRORS: Mirrors = { ubuntu: 'none', binaries: 'https://dl.k8s.io/release', images: 'registry.k8s.io' };

/** clusterctl fills these in. It takes an empty default for a required variable. */
export const MIRROR_VARIABLES: Mirrors = {
  ubuntu: `\${UBUNTU_MIRROR:=${NO_MIRRORS.ubuntu}}`,
  binaries: `\${KUBERNETES_BINARY_MIRROR:=${NO_MIRRORS.binaries}}`,
  images: `\${KUBERNETES_IMAGE_REPOSITORY:=${NO_MIRRORS.images}}`,
};
