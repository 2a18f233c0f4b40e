import { REASONS } from '../../api/reasons/all.ts';
import type { RegisteredKind } from '../../domain/resources/kind.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import { PRIMARY_IP } from '../../domain/resources/primary-ip.ts';
import { CERTIFICATE, SERVICE_LOAD_BALANCER } from '../../domain/resources/service-load-balancer.ts';
import { VOLUME } from '../../domain/resources/volume.ts';
import { code, page, table } from './markdown.ts';
import { assertInStep, namesInSource } from './source.ts';

const FILE = 'tools/reference/events.ts';

/** Each key is one reason, or several with spaces between them. A part in angle brackets varies. */
type Events = Record<string, string>;

const STEPS = {
  created: 'created',
  adopted: 'adopted',
  released: 'left at Hetzner',
  deleted: 'deleted',
};

/** The Events of these kinds' lifecycle. */
function lifecycleOf(kinds: RegisteredKind[]): Events {
  const rows = kinds.map(({ noun, events }) => {
    const steps = Object.keys(events).map((step) => STEPS[step as keyof typeof STEPS]);
    return [
      Object.values(events).join(' '),
      `Its ${noun} was ${new Intl.ListFormat('en-GB', { type: 'disjunction' }).format(steps)}`,
    ];
  });
  return Object.fromEntries(rows);
}

const EVENTS: Record<string, { Normal: Events; Warning: Events }> = {
  HetznerBareMetalHost: {
    Normal: {
      PreparingForProvisioning: 'A machine has claimed it',
      VSwitchAddressAssigned: 'It has taken a vSwitch address',
      'RebootBMServerVia<Method>ProvisioningState<State>':
        'A reboot was sent, by `SSH`, `Software`, `Hardware` or `Power`',
      GetHardwareDetails: 'Its hardware has been read',
      HardwareDetailsChanged: 'The reading [differs from the last](hosts.md#hardware-changes)',
      DiskHealthy: 'SMART passes the chosen disks',
      DiskFindingCleared: 'A [finding](disk-health.md) on a disk or an array no longer holds',
      WipeDiskDone: 'Disks were wiped, on request or in a clean-up',
      'EraseStarted DiskErased EraseDone':
        'An [erase](disks.md#erasing) has begun, has finished a disk, or is done. The last two give serial numbers, methods and times',
      SystemDisksCleared:
        'Its system disks were discarded or overwritten for [another cluster](disks.md#a-change-of-cluster)',
      DataDisksHandedOver:
        'It goes to [another cluster](disks.md#a-change-of-cluster) with its data, on your confirmation',
      'InstallingMachineImageStarted ServerProvisioned': 'The install has begun, or has ended',
      RebootSucceeded: 'A requested reboot is done',
      'ServiceModeStarted ServiceModeEnded': 'A repair has begun, or the node is back from it',
      'RAIDRebuildStarted RAIDRebuilt': 'A new disk is being [added to the RAID](hosts.md#raid-rebuild), or has been',
      SuccessfulResetKubeAdm: 'It was cleaned up over SSH',
      HostReleased: 'It is free, or held for its pool',
      HoldEnded: 'It is no longer [held](hosts.md#holds), and the message says why',
      NodeKept: 'Its running node was accepted as provisioned, as `keep-node` asked',
      PermanentErrorWasRemoved: 'Its error was cleared, and it is no longer quarantined',
    },
    Warning: {
      PermanentErrorSet: 'It was quarantined',
      'HostKeyAccepted HostKeyAcceptedOnFirstUse': 'A rescue host key was trusted on your confirmation',
      'DiskNotFound RescueSystemLost': 'A disk, or the rescue system, went away during the work, which begins again',
      RebootUnconfirmed: 'Robot has not confirmed a requested reset, which is not sent twice',
      FailedResetKubeAdm: 'The clean-up over SSH failed, and is done from rescue',
      SSHSecretUnexpectedlyModified: 'The key in its Secret is not the one that it was installed with',
      EraseCalledOff: 'An erase was withdrawn or abandoned, and the disks may still hold data',
      ServerCancelled: 'Its server is cancelled in Robot',
      FailoverIPNotHandedOver: 'Its clean-up has begun, though it still has the failover address',
      'KeepNodeIgnored ReleaseIgnored': 'The annotation does not apply to this host',
      RequestIgnored: 'An annotation has a value that was carried out before, or that came with the host object',
    },
  },
  HetznerBareMetalMachine: {
    Normal: { HostClaimed: 'It has claimed a host' },
    Warning: {
      FailureDomainNotHonoured: "Its host is not in its Machine's `failureDomain`",
      FieldOverridden: 'A field of its spec has no effect',
      '<Kind>WillBeRemediated': 'The operator has asked for its Machine to be replaced. An HCloudMachine gets this too',
    },
  },
  HCloudMachine: {
    Normal: {
      'SuccessfulCreate HCloudServerDeleted': 'Its server was created, or deleted',
      AdoptedExistingServer: 'A server with its labels was taken over',
      HostKeyTrustedOnFirstUse: "The first key of the new server's rescue system was trusted",
      ImageInstalled: 'The image was written from rescue',
      'ServerAttachedToNetwork ServerLabelsUpdated': 'Its server was brought back in step with the spec',
    },
    Warning: {
      ServerShutdownFailed: 'The server could not be shut down, and is deleted all the same',
      'ServerAbandoned ServerProtected': 'The server stays at Hetzner, and is still billed',
    },
  },
  HetznerCluster: {
    Normal: {
      ...lifecycleOf(CLOUD_KINDS.filter((kind) => kind.step ?? kind === PRIMARY_IP)),
      NATGatewayRepaired: 'A NAT gateway was reset, powered on or attached to the network',
      PrimaryIPAutoDeleteTurnedOff: "A NAT gateway's address would have been deleted with its server, and now is not",
      'SubnetAdded SubnetDeleted RouteAdded RouteDeleted': 'The network has changed',
      'ChangeLoadBalancer<Setting> ChangeLoadBalancerPublicInterface LoadBalancerAttachedToNetwork LoadBalancerDetachedFromNetwork':
        "A load balancer's `Type`, `Algorithm`, `Name` or interfaces have changed",
      'LoadBalancerServiceAdded LoadBalancerServiceUpdated LoadBalancerServiceDeleted':
        "A load balancer's services have changed",
      'AddedAsTargetToLoadBalancer AddedIPAsTargetToLoadBalancer DeletedTargetOfLoadBalancer DeletedIPTargetOfLoadBalancer':
        "A load balancer's targets have changed",
      'FirewallRulesSet FirewallApplied FirewallRemoved': 'A firewall has changed',
      'VSwitchCreated VSwitchCancelled': 'Its own vSwitch was created, or cancelled',
      'FailoverIPMoving FailoverIPMoved':
        'Robot is asked to switch the failover address, or has been seen to. Both name the new server and why',
      CSRApproved: 'A certificate request was approved',
      TargetSecretWritten: 'A Secret was copied into the workload cluster',
      NodeDeleted: 'A Node was deleted, since its server is gone',
    },
    Warning: {
      CSRDenied: 'A certificate request [was denied](../how-to/explain-a-denied-certificate.md)',
      FailoverIPCallFailed: "A call to Robot has failed to switch the failover address. The message has Robot's error",
      FailoverIPMovedByOthers: "The failover address has moved with no call of the operator's",
      NATGatewayDown: 'A NAT gateway has stopped answering. It also does so before it reboots for an update',
      RobotLoginRemoved: 'The workload cluster has no dedicated server, and has lost its copy of the Robot login',
      SubnetInUse: 'A subnet that the operator added stays, since something uses it',
      VolumesRetained: 'It is being deleted, and its volumes stay at Hetzner',
      ResourcesAbandoned: 'Its resources stay at Hetzner, as asked',
    },
  },
  'HCloudRemediation and HetznerBareMetalRemediation': {
    Normal: {
      'ServerRebooted AnnotationAdded': 'A cloud server, or a host, was asked to reboot',
      RemediationSucceeded: 'The node is healthy again, and its machine is kept',
      ExitRemediation: 'The Machine is to be replaced',
      RemediationSkipped: 'The same, with no reboot, since it failed again within the cooldown',
    },
    Warning: {
      FailedRebootServer: 'The call to reboot the server has failed',
      HostRetired: 'The host was quarantined',
    },
  },
  'Service, in the workload cluster': {
    Normal: {
      ...lifecycleOf([SERVICE_LOAD_BALANCER, CERTIFICATE]),
      LoadBalancerLabeled: "Its load balancer has got a label with the Service's namespace and name",
      ChangeLoadBalancerReverseDNS:
        "Its load balancer's reverse DNS has changed. Other changes to it have the same reasons as a HetznerCluster's",
    },
    Warning: {},
  },
  'PersistentVolumeClaim and PersistentVolume, in the workload cluster': {
    Normal: {
      ...lifecycleOf([VOLUME]),
      ProvisioningSucceeded: 'The claim has its PersistentVolume',
      'VolumeResized FileSystemResizeRequired': 'Its volume was grown, and the kubelet is to grow the file system',
    },
    Warning: {
      ParameterIgnored: 'Its StorageClass has a parameter with no effect',
      VolumeDrifted: 'Its volume was detached or grown at Hetzner',
    },
  },
  'Node, in the workload cluster': {
    Normal: { Synced: 'It has been initialised' },
    Warning: {
      NodeIPRefused: "No source confirms the kubelet's `--node-ip`",
      NodeNameMismatch: "It seems to be a machine's, but has another name, such as an FQDN. It is left alone",
      ProviderIDMismatch: "It has another server's provider ID, and is left alone",
    },
  },
};

/** The first argument of a call that sends an Event, or a field that becomes one. Either may choose between two. */
const SENT =
  /(?:\.(?:event|warn)\(\s*(?:'(?:Normal|Warning)',\s+)?|\bwarn\(\w+, \w+, |(?<!isTrue: \w+,\s+)\b(?:reason|eventReason): )(?:[^,\n]* \? )?'([A-Z]\w+)'(?: : '(\w+)')?/g;

/** These are spelt alike, and are an Event's type or the reason of something else. */
const OTHER_WORDS =
  /^(Normal|Warning|Ready|NotPaused|Cordoned|Available|HeldForPool|CSRValidation\w+|FirstControlPlane|Holder\w+|NoHolder)$/;

export function eventReference(): string {
  const isOfCondition = (word: string): boolean => REASONS.some(({ name }) => name === word);
  const declared = Object.values(EVENTS)
    .flatMap(({ Normal, Warning }) => Object.keys({ ...Normal, ...Warning }))
    .flatMap((key) => key.split(' '))
    .filter((name) => !name.includes('<'));
  const sent = namesInSource(SENT).filter(
    (name) => declared.includes(name) || !(isOfCondition(name) || OTHER_WORDS.test(name)),
  );
  assertInStep(FILE, declared, [...sent, ...CLOUD_KINDS.flatMap(({ events }) => Object.values(events))]);

  const sections = Object.entries(EVENTS).flatMap(([kind, types]) => [
    `## ${kind}`,
    table(
      ['Reason', 'Type', 'Meaning'],
      Object.entries(types).flatMap(([type, events]) =>
        Object.entries(events).map(([names, meaning]) => [names.split(' ').map(code).join(', '), type, meaning]),
      ),
    ),
  ]);
  return page(FILE, 'Events', [
    'These are the Events of each kind of object. Besides them, every stall and warning in [Reasons](reasons.md) comes as a Warning Event of the same name. To see one kind of Event, run `kubectl get events --field-selector reason=NAME`.',
    'A repeat raises the `count` and `lastTimestamp` of the first Event. An object gets 25 Events of one reason at once, and then one every five minutes. Repeats that were held back show in the next `count`.',
    ...sections,
  ]);
}
