import { flag, id, integer, ipv4Range, object, optional, rules, text } from './schema.ts';

/** On a HetznerCluster: the ID of the vSwitch that was created for it or, until that is known, when it was asked for. */
export const CREATED_VSWITCH_ANNOTATION = 'capi.syself.com/created-vswitch';
/** On a HetznerCluster: which Robot login last saw its vSwitch, or asked for it. */
export const ROBOT_LOGIN_ANNOTATION = 'capi.syself.com/robot-login-digest';
/** On a HetznerIPRange that stands for a cluster's `ipRange`, and is deleted with the last such cluster. */
export const DEFAULT_RANGE_LABEL = 'capi.syself.com/default-range';

export const vSwitchSpec = object(
  'The Robot vSwitch that dedicated servers join.',
  {
    id: optional(id('An existing vSwitch, which is kept when the cluster is deleted.', { minimum: 1 })),
    vlanID: optional(
      integer("Without id, the operator creates a vSwitch on this VLAN. With id, it must be that vSwitch's VLAN.", {
        minimum: 4000,
        maximum: 4091,
      }),
    ),
    ipRange: optional(ipv4Range("The hosts' addresses. Default: the cloud subnet that Robot reports as coupled.")),
    onLinkRange: optional(
      ipv4Range(
        'The range that hosts reach directly on the VLAN. Make it wider than ipRange to leave room for later ranges. Default: ipRange.',
      ),
    ),
  },
  rules(
    { rule: 'has(self.id) || has(self.vlanID)', message: 'needs id, or vlanID to have a vSwitch created' },
    {
      rule: 'has(self.id) || has(self.ipRange)',
      message: 'is required for a new vSwitch, such as 10.0.16.0/24',
      fieldPath: '.ipRange',
    },
    {
      rule: '!has(self.ipRange) || !has(self.onLinkRange) || !isCIDR(self.ipRange) || !isCIDR(self.onLinkRange) || cidr(self.onLinkRange).containsCIDR(self.ipRange)',
      message: 'must contain ipRange',
      fieldPath: '.onLinkRange',
    },
  ),
);

export const vSwitchStatus = object('The vSwitch, as Robot reports it.', {
  id: id('Its ID.'),
  vlanID: integer('Its VLAN.'),
  ipRange: optional(text('The default range.')),
  onLinkRange: optional(text('What hosts reach directly on the VLAN.')),
  cloudRange: optional(text('The subnet that is coupled to a cloud network.')),
});

export const hostVSwitch = object("The host's place on the vSwitch.", {
  id: id("The vSwitch's ID."),
  vlanID: integer('Its VLAN.'),
  ip: optional(text("The host's address, allocated or pinned.")),
  membership: optional(text('The status of its vSwitch membership in Robot: ready once it is a member.')),
  ownsMembership: optional(flag('The operator asked for the membership, and ends it when the host is released.')),
  adopted: optional(flag('The address was taken from vSwitchIP while the server ran; the operator did not set it up.')),
});
