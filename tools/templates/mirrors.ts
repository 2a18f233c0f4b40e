/** Where a node downloads from. */
export interface Mirrors {
  /** An archive of Ubuntu's packages, or `none` for the image's own sources. */
  ubuntu: string;
  /** The folder that holds VERSION/bin/linux/ARCHITECTURE/PROGRAM. */
  binaries: string;
  /** kubeadm's `imageRepository`. */
  images: string;
}

/** clusterctl fills these in. It takes an empty default for a required variable. */
export const MIRROR_VARIABLES: Mirrors = {
  ubuntu: '${UBUNTU_MIRROR:=none}',
  binaries: '${KUBERNETES_BINARY_MIRROR:=https://dl.k8s.io/release}',
  images: '${KUBERNETES_IMAGE_REPOSITORY:=registry.k8s.io}',
};
