// Labels, annotations and finalizers. Those that CAPH has keep its spelling.

export const CLUSTER_NAME_LABEL = 'cluster.x-k8s.io/cluster-name';
export const CONTROL_PLANE_LABEL = 'cluster.x-k8s.io/control-plane';
export const DEPLOYMENT_NAME_LABEL = 'cluster.x-k8s.io/deployment-name';
/** The prefix of the labels that describe a host. */
export const HOST_LABEL_PREFIX = 'hetzner.cluster.x-k8s.io/';
export const WATCH_FILTER_LABEL = 'cluster.x-k8s.io/watch-filter';
/** The Cluster's name, on the add-ons that `create` writes. It tells them from a user's objects of the same name. */
export const ADD_ON_LABEL = 'capi.syself.com/add-on-of';
export const MOVE_LABEL = 'clusterctl.cluster.x-k8s.io/move';
/** On a Secret that our finalizer holds: its UID at the time, which differs in a copy by `clusterctl move`. */
export const PROTECTED_UID_LABEL = 'capi.syself.com/protected-uid';
/** CAPH put it on every Secret that it read. */
export const CAPH_SECRET_LABEL = 'caph.environment';

/** In bootstrap data: the operator puts the Machine's `spec.version` in its place. */
export const MACHINE_VERSION_PLACEHOLDER = 'CAPI_HETZNER_MACHINE_VERSION';

export const PAUSED_ANNOTATION = 'cluster.x-k8s.io/paused';
/** On a Node that is, or was, a Machine's. */
export const MACHINE_ANNOTATION = 'cluster.x-k8s.io/machine';
export const MANAGED_BY_ANNOTATION = 'cluster.x-k8s.io/managed-by';
export const REMEDIATE_MACHINE_ANNOTATION = 'cluster.x-k8s.io/remediate-machine';
export const SKIP_REMEDIATION_ANNOTATION = 'cluster.x-k8s.io/skip-remediation';
export const DELETE_FOR_MOVE_ANNOTATION = 'clusterctl.cluster.x-k8s.io/delete-for-move';

/** On a Namespace: nothing in it is reconciled. */
export const SKIP_NAMESPACE_ANNOTATION = 'capi.syself.com/skip-namespace';
/** On an object that is being deleted: drop our finalizer, and leave at Hetzner whatever is still there. */
export const ABANDON_ANNOTATION = 'capi.syself.com/abandon';
/** On a HetznerCluster or HCloudMachine: which Cloud token last saw its resources. */
export const TOKEN_DIGEST_ANNOTATION = 'capi.syself.com/token-digest';
/** On a Cluster or bare-metal machine: name the node after the server, not after the machine. */
export const CONSTANT_HOSTNAME_ANNOTATION = 'capi.syself.com/constant-bare-metal-hostname';
/** On a HetznerCluster: provider IDs read `hrobot://N` instead of `hcloud://bm-N`. */
export const HROBOT_PROVIDER_ID_ANNOTATION = 'capi.syself.com/use-hrobot-provider-id-for-baremetal';
/** On a HetznerCluster: its nodes need no route to the internet. */
export const AIR_GAPPED_ANNOTATION = 'capi.syself.com/air-gapped';
/** On a bare-metal machine: `<namespace>/<name>` of its host. */
export const HOST_ANNOTATION = 'infrastructure.cluster.x-k8s.io/HetznerBareMetalHost';

/** On a free host: read its hardware again. The value may name the HetznerCluster whose credentials to use. */
export const REINSPECT_ANNOTATION = 'capi.syself.com/reinspect';
/** On a host: the fingerprint of a rescue host key to trust; any other value trusts the first, if Robot reports none. */
export const ACCEPT_HOST_KEY_ANNOTATION = 'capi.syself.com/accept-rescue-host-key';
/** On a host whose machine is gone: clean it up and free it. On one that is held for a pool: end the hold. */
export const RELEASE_ANNOTATION = 'capi.syself.com/release';
/** On a host whose host state was lost or is out of date: accept its running node as provisioned, unchanged. */
export const KEEP_NODE_ANNOTATION = 'capi.syself.com/keep-node';
/** On a host: the server's name in Robot, to confirm that it only looks like another cluster's node. */
export const ACCEPT_SERVER_NAME_ANNOTATION = 'capi.syself.com/accept-server-name';
/** On a host: what its server costs, which Robot does not say. */
export const MONTHLY_PRICE_ANNOTATION = 'capi.syself.com/monthly-price';
/** On a host: the serial numbers or WWNs of disks that were taken out for good, and so are not reported as missing. */
export const REMOVED_DISKS_ANNOTATION = 'capi.syself.com/removed-disks';
/** On a provisioned host: reboot it. */
export const REBOOT_ANNOTATION = 'capi.syself.com/reboot';
/** On a quarantined host. Removing it clears the error. */
export const PERMANENT_ERROR_ANNOTATION = 'capi.syself.com/permanent-error';
/** On a host: WWNs, or `all`, to wipe before the next install. */
export const WIPE_DISK_ANNOTATION = 'capi.syself.com/wipe-disk';
/** On a free host: WWNs, or `all`, to erase now. */
export const ERASE_ANNOTATION = 'capi.syself.com/erase';
/** On a host: the name of the Cluster that may have it, with another cluster's data on its data disks. */
export const HAND_OVER_ANNOTATION = 'capi.syself.com/hand-over-to';
/** On a host: a failed health check is only a warning. */
export const IGNORE_CHECK_DISK_ANNOTATION = 'capi.syself.com/ignore-check-disk';

export const SECRET_FINALIZERS: [string, string] = [
  'infrastructure.cluster.x-k8s.io/caph-secret',
  'hetznercluster.infrastructure.cluster.x-k8s.io/secret',
];

/** A kind's finalizer, and the spelling of early CAPH releases. */
export function finalizersOf({ kind }: { kind: string }): [string, string] {
  const name = kind.toLowerCase();
  return [`infrastructure.cluster.x-k8s.io/${name}`, `${name}.infrastructure.cluster.x-k8s.io`];
}

/** Whether a switch annotation is on. People type `true` in any letter case. */
export function isSwitchedOn(object: { metadata: { annotations?: Record<string, string> } }, key: string): boolean {
  return object.metadata.annotations?.[key]?.trim().toLowerCase() === 'true';
}

/** Whether an annotation that acts by its presence is there. The value `false` counts as absent. */
export function isRequested(object: { metadata: { annotations?: Record<string, string> } }, key: string): boolean {
  return ![undefined, 'false'].includes(object.metadata.annotations?.[key]?.trim().toLowerCase());
}
