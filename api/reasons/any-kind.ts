import { reasonsOf, stalls, waits } from './declare.ts';

export const ANY_KIND_REASONS = reasonsOf([], {
  BootstrapDataInvalid: stalls(
    "The bootstrap Secret's `value` is blank, is not UTF-8 text, or is a gzip archive that is broken or unpacks to more than 4 MiB. Or it is for Ignition or Talos, and the image runs cloud-init. Or it [does not suit a whole-disk image](images.md#what-is-refused). Or it asks for the version of a Machine that has none",
    'Have it written as UTF-8, plain or gzipped once. Ignition and Talos need a `diskImage` of that system or an `imageURLCommand`; for Ignition, a cloud snapshot will do too. Give the pool or control plane a `version`',
  ),
  HCloudChangeRefused: stalls(
    'Hetzner refused a change, and the message quotes why',
    'Fix the cause at Hetzner, or correct the spec; for an immutable field, replace the object. It is tried again each `--sync-period`',
  ),
  HCloudCredentialsInvalid: stalls(
    'The Cloud API refused the token, or the token is read-only',
    'Store a Read & Write token in the Secret that `hetznerSecretRef` names',
  ),
  HCloudKeepsFailing: stalls(
    'A request to the Cloud API, or the action that it starts, has failed for over a `--sync-period`. The message quotes the error',
    'See status.hetzner.com and the resource in the Hetzner Console, or ask Hetzner. The operator keeps retrying',
  ),
  HCloudLimitReached: stalls(
    'The project, load balancer or network has no room',
    'Delete resources that you do not need, choose a larger load balancer `type`, or have Hetzner raise the limit',
  ),
  RobotCredentialsInvalid: stalls(
    'Robot refused the webservice user or password. Nothing more is sent, since Robot locks callers out',
    'Correct the Secret that `hetznerSecretRef` names. Any change to it allows another try',
  ),
  RobotRefused: stalls(
    'Robot refused a request. The message gives its code, such as `BOOT_BLOCKED` or `RESET_MANUAL_ACTIVE`',
    'Do as the message says. The request is repeated, less and less often',
  ),
  RobotUnavailable: stalls(
    'The same request has three times in a row met a server error, an unusable reply or none',
    "Check Hetzner's status page. If it is one server's `RESET_FAILED` or `BOOT_ACTIVATION_FAILED`, ask Hetzner or delete the Machine",
  ),
  SecretKeyMissing: stalls(
    'A Secret has no value under the key that the message names',
    'Add it, or correct the reference',
  ),
  SecretNotFound: stalls('A Secret does not exist', 'Create it, or correct the reference'),
  SecretValueInvalid: stalls("A Secret's value is not UTF-8 text", 'Save it as UTF-8'),
  SSHKeyInvalid: stalls(
    'A Secret does not hold a usable key pair',
    'Store a matching RSA, ECDSA or Ed25519 pair, in OpenSSH, PEM or PKCS#8 format. For a key with a passphrase, the message gives the command that removes it',
  ),
  WrongRobotAccount: stalls(
    "Robot does not list a server or vSwitch, and the login may be [another account's](../explanation/data-safety.md#the-wrong-credentials)",
    'Correct the Secret. If a server is really gone, delete its Machine, annotated with `capi.syself.com/abandon=true`, and the host. If the vSwitch is, remove `capi.syself.com/robot-login-digest` from the HetznerCluster',
  ),
  CheckingOtherNamespace: waits(
    'An object of another namespace names the same server, vSwitch or address. It counts only if that namespace has [the same Robot login](operator.md#namespaces), which takes a moment to check',
  ),
  Paused: waits('The object, its Cluster or its machine is paused. Nothing is changed or cleaned up', 'Resume it'),
  RateLimitExceeded: waits("The credentials' request budget is spent"),
  Retrying: waits(
    'A request has failed, and is repeated less and less often',
    'If it lasts, the reason becomes `HCloudKeepsFailing` or `RobotUnavailable`',
  ),
  RobotLoginPostponed: waits(
    "Robot has refused two logins within ten minutes, and a third would lock the operator's address out. Logins that have worked before are still used",
    'Check the Secret. Its login is tried at the time that the message gives',
  ),
  SecretInUse: waits('A Secret is being deleted, and something refers to it. This shows as an Event'),
  WaitingForBootstrapData: waits('The bootstrap provider has yet to write its Secret'),
  WaitingForCluster: waits('Its Cluster or HetznerCluster does not exist, or does not own it yet'),
  WaitingForClusterInfrastructure: waits("The cluster's network, endpoint or placement groups are not there yet"),
  WaitingForHetzner: waits('A request is put off to spare the budget, or a change has yet to show'),
  WaitingForMachine: waits(
    'The Machine that owns it, or the machine that holds the host, is missing',
    'For a host: finish `clusterctl move` if one is under way, or annotate the host with `capi.syself.com/release=true`',
  ),
});
