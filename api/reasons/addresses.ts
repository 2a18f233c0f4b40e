import { reasonsOf, reports, stalls, waits } from './declare.ts';

export const IP_RANGE_REASONS = reasonsOf(['HetznerIPRange'], {
  RangeConflict: stalls(
    'The range overlaps one of another namespace with the same Robot login, on the same vSwitch, and gives out nothing',
    'Give each namespace a range of its own',
  ),
  NoClusterOnVSwitch: reports(
    "In the condition `OnLink`: no cluster in the namespace uses the range's `vSwitchID`",
    'Create the cluster, or a range with the right ID',
  ),
  NotCoupled: reports(
    'In the condition `ReachableFromCloud`: the range lies outside the subnet that is coupled to the cloud network',
    'Use a range inside it, or [move the coupling](../how-to/grow-an-address-range.md#move-the-coupling)',
  ),
  OutsideOnLinkRange: reports(
    'In the condition `OnLink`: earlier hosts have no route to the range',
    'Use one inside `onLinkRange`, or widen that and replace their machines',
  ),
  AddressesInUse: waits(
    'The range is being deleted, and hosts hold addresses that no other range covers. It gives out no more',
    'Release those hosts, or add a range that covers their addresses',
  ),
});

export const IP_ADDRESS_REASONS = reasonsOf(['HetznerIPAddress'], {
  AddressInUse: waits('The address object is being deleted, but its host still has the address', 'Release the host'),
});
