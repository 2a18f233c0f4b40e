import { anyRange, list, object, oneOf, optional, text } from './schema.ts';

export const csrApproval = object("How kubelets' serving certificate requests are decided.", {
  mode: oneOf(
    'Enforce approves and denies, ApproveOnly leaves pending what it would deny, and Disabled touches nothing.',
    ['Enforce', 'ApproveOnly', 'Disabled'],
    { default: 'Enforce' },
  ),
  extraIPRanges: optional(
    list(
      "Ranges from which any node may name addresses, such as a mesh VPN's. They never cover another machine's address, a gateway, the control plane endpoint or Service addresses.",
      anyRange(),
      { maxItems: 64 },
    ),
  ),
  extraDNSSuffixes: optional(
    list(
      'Each allows the name <node name>.<suffix>.',
      text(undefined, { maxLength: 253, pattern: '^\\.?([a-zA-Z0-9]([-a-zA-Z0-9]*[a-zA-Z0-9])?\\.?)+$' }),
      { maxItems: 64 },
    ),
  ),
});
