import { isIP } from 'node:net';
import { canonical, familyOf, unmapped } from '../addresses/ip.ts';
import type { ClusterNode } from '../nodes/lookup.ts';
import type { NodeAddress } from '../nodes/node.ts';
import { gatherFacts } from './facts.ts';
import { examineAddress, type Finding } from './policy.ts';
import type { Sources } from './sources.ts';

interface TrustedAddresses {
  addresses: NodeAddress[];
  /** Why each address that the kubelet asked for is left out. */
  refusals: string[];
}

/**
 * Those of a Node's possible addresses that its certificate could name, by the same facts and the same policy. What
 * its kubelet asks for comes first, and alone among its type and family. `unknown`: the facts cannot tell now.
 */
export async function trustedAddresses(
  sources: Sources,
  node: ClusterNode,
  possible: NodeAddress[],
  askedFor: string[],
): Promise<TrustedAddresses | { unknown: string }> {
  const asked = askedFor
    .filter((text) => isIP(text))
    .map(unmapped)
    .map(canonical);
  const requested = [...asked, ...possible.map(({ address }) => address)].map((value) => ({ type: 'IP', value }));
  const { facts, failures } = await gatherFacts(sources, node, requested);
  if (failures.length > 0) throw failures[0];
  const findingOn = (address: string): Finding =>
    examineAddress(address, facts, sources.hetznerCluster.spec.csrApproval);
  const open = possible.map(({ address }) => findingOn(address)).find(({ verdict }) => verdict === 'open');
  const unknown = facts.gap ?? open?.detail;
  if (unknown) return { unknown };

  const isVouched = (address: string): boolean => findingOn(address).verdict === 'vouched';
  const typeOf = (address: string): string => possible.find((each) => each.address === address)?.type ?? 'InternalIP';
  const first = asked.filter(isVouched).map((address) => ({ type: typeOf(address), address }));
  const isDisplaced = ({ type, address }: NodeAddress): boolean =>
    first.some((each) => each.type === type && familyOf(each.address) === familyOf(address));
  const rest = possible.filter((each) => isVouched(each.address) && !isDisplaced(each));
  return {
    addresses: [...first, { type: 'Hostname', address: node.name }, ...rest],
    refusals: asked
      .filter((address) => !isVouched(address))
      .map((address) => `${address}: ${findingOn(address).detail}`),
  };
}
