import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { contains, familyOf } from '../addresses/ip.ts';
import { flawsOf } from './form.ts';
import { namesAskedFor, type Request, type RequestedName, type Unreadable } from './request.ts';
import { requestingNode, type SigningRequest } from './signing-request.ts';

/** An address or a CIDR, with what is known about it. */
export interface LabelledRange {
  range: string;
  label: string;
}

/** Anything but an address or a CIDR, such as a host name or an absent field, is left out. */
export function rangesOf(label: string, ...texts: (string | null | undefined)[]): LabelledRange[] {
  return texts.flatMap((range) => (range && familyOf(range) ? { range, label } : []));
}

export function extraRangeWith(address: string, rules: PolicyInput['rules']): string | undefined {
  return rules?.extraIPRanges?.find((range) => familyOf(range) && contains(range, address));
}

/** Addresses that are a node's own. The label names the source. */
export interface TrustedAddress extends LabelledRange {
  /** Why the source does not vouch for them yet. */
  unless?: string;
}

/** What sources that the node cannot write say about one of this cluster's nodes. */
export interface Facts {
  /** The object that gives the node its name. */
  machine: string;
  trusted: TrustedAddress[];
  /** Addresses and names that `csrApproval` never covers: at least those of them that are asked for. */
  reserved: LabelledRange[];
  reservedNames: string[];
  /** Those of the addresses asked for that are a cluster's failover address, whichever server Robot lists them for. */
  failoverIPs?: string[];
  /** Why these lists may be incomplete. */
  gap?: string;
}

/** What one source says about a node's addresses. */
export type AddressFacts = Pick<Facts, 'trusted' | 'gap'>;

export interface PolicyInput {
  spec: SigningRequest['spec'];
  request: Request | Unreadable;
  facts: Facts | { unknown: string };
  /** The facts were read after the request was filed. */
  isFresh: boolean;
  rules: HetznerCluster['spec']['csrApproval'];
}

export interface Finding {
  verdict: 'vouched' | 'refused' | 'open';
  /** The source that vouches, or why none does. */
  detail: string;
}

export interface Decision {
  outcome: 'approve' | 'deny' | 'pending' | 'ignore';
  message: string;
  items: (RequestedName & Finding)[];
  /** Newer facts could change the outcome. */
  wantsFreshFacts?: boolean;
}

const MAX_MESSAGE_LENGTH = 1024;
const MAX_QUOTED_LENGTH = 256;

/** The whole policy. */
export function decide(given: PolicyInput): Decision {
  const decision = enforce(given);
  const { outcome, message } = decision;
  const mode = given.rules?.mode ?? 'Enforce';
  if (mode === 'Disabled') return { ...decision, outcome: 'ignore', message: 'csrApproval.mode is Disabled' };
  if (mode === 'ApproveOnly' && outcome === 'deny') {
    return { ...decision, outcome: 'pending', message: `csrApproval.mode is ApproveOnly, or it would be: ${message}` };
  }
  return decision;
}

function enforce({ spec, request, facts, isFresh, rules }: PolicyInput): Decision {
  const node = requestingNode(spec);
  if (node === undefined) {
    return { outcome: 'ignore', message: "It is not a node's request for a kubelet serving certificate", items: [] };
  }
  if ('unknown' in facts) {
    const names = namesAskedFor(request);
    return { outcome: 'pending', message: facts.unknown, items: names.map((name) => ({ ...name, ...open('') })) };
  }
  if ('problem' in request) return denial([`the request cannot be read: ${request.problem}`], []);

  const items = request.names.map((name) => ({ ...name, ...examine(name, node, facts, rules) }));
  const flaws = flawsOf(spec, request);
  if (flaws.length > 0) return denial(flaws, items);

  const described = (verdict: Finding['verdict']): string[] =>
    items.filter((item) => item.verdict === verdict).map((item) => `${quote(item)}: ${item.detail}`);
  const [refused, unsettled] = [described('refused'), described('open')];
  if (refused.length + unsettled.length === 0) {
    return { outcome: 'approve', message: sentence('Approved', described('vouched')), items };
  }
  // A denial is final, so it must not rest on facts that have been overtaken, or on an outage.
  if (refused.length > 0 && isFresh && !facts.gap) return denial(refused, items);
  const message = sentence('Waiting for facts', [...unsettled, ...refused]);
  return { outcome: 'pending', message, items, wantsFreshFacts: !isFresh };
}

function examine({ type, value }: RequestedName, node: string, facts: Facts, rules: PolicyInput['rules']): Finding {
  if (type === 'DNS') return examineName(value.toLowerCase(), node, facts, rules?.extraDNSSuffixes ?? []);
  if (type === 'IP') return examineAddress(value, facts, rules);
  return refused('only DNS names and IP addresses are allowed');
}

function examineName(name: string, node: string, facts: Facts, suffixes: string[]): Finding {
  if (name === node) return vouched(facts.machine);
  const suffix = suffixes.find((suffix) => name === `${node}.${suffix.toLowerCase().replaceAll(/^\.|\.$/g, '')}`);
  if (!suffix) return refused("it is not the node's name, and csrApproval.extraDNSSuffixes does not allow it");
  if (facts.reservedNames.includes(name)) return refused("it is the endpoint's or another node's name");
  return vouched(`csrApproval.extraDNSSuffixes has ${suffix}`);
}

export function examineAddress(
  address: string,
  { trusted, reserved, failoverIPs, gap }: Facts,
  rules: PolicyInput['rules'],
): Finding {
  if (failoverIPs?.includes(address))
    return refused("it is a cluster's controlPlaneFailoverIP, which no node may name");
  const own = trusted.find(({ range }) => contains(range, address));
  if (own) return own.unless ? open(own.unless) : vouched(own.label);
  if (gap) return open(gap);
  const extra = extraRangeWith(address, rules);
  if (!extra) return refused('neither Hetzner, a vSwitch address nor csrApproval.extraIPRanges gives it to this node');
  const taken = reserved.find(({ range }) => contains(range, address));
  if (taken) return refused(`it is ${taken.label}, which csrApproval.extraIPRanges never covers`);
  return vouched(`csrApproval.extraIPRanges has ${extra}`);
}

const vouched = (detail: string): Finding => ({ verdict: 'vouched', detail });
const refused = (detail: string): Finding => ({ verdict: 'refused', detail });
const open = (detail: string): Finding => ({ verdict: 'open', detail });

function denial(reasons: string[], items: Decision['items']): Decision {
  return { outcome: 'deny', message: sentence('Denied', reasons), items };
}

function quote({ type, value }: RequestedName): string {
  return `${type} ${value.slice(0, MAX_QUOTED_LENGTH)}`.trimEnd();
}

/** The node wrote parts of it, and it ends up in logs and on terminals. */
function sentence(opening: string, parts: string[]): string {
  return `${opening}: ${parts.join('; ')}`.slice(0, MAX_MESSAGE_LENGTH).replaceAll(/[^ -~]/g, '?');
}
