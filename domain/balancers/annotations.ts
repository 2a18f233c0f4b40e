import { isIPv4 } from 'node:net';
import { durationMs } from '../../api/duration.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { isIPv4Cidr } from '../addresses/ip.ts';
import { parseSelector } from '../hosts/selector.ts';
import { ANNOTATION_PREFIX, type KubeService, MAX_ANNOTATION_LENGTH } from './kubernetes-service.ts';

// The annotations of Hetzner's cloud controller, by their names after the prefix.

/** Gives undefined for text that it cannot read. */
type Format<T> = { expected: string; parse: (text: string) => T | undefined };

function matching(pattern: RegExp, expected: string): Format<string> {
  return { expected, parse: (text) => (pattern.test(text) ? text : undefined) };
}

function among<const V extends string>(...values: V[]): Format<V> {
  return {
    expected: `one of ${values.join(', ')}`,
    parse: (text) => values.find((each) => each === text.toLowerCase()),
  };
}

function within(least: number, most: number, toNumber: (text: string) => number, unit: string): Format<number> {
  const fits = (number: number): boolean => Number.isInteger(number) && least <= number && number <= most;
  return { expected: `from ${least}${unit} to ${most}${unit}`, parse: (text) => [toNumber(text)].find(fits) };
}

function lowerCase({ expected, parse }: Format<string>): Format<string> {
  return { expected, parse: (text) => parse(text.toLowerCase()) };
}

function listOf({ expected, parse }: Format<string>): Format<string[]> {
  const parseAll = (text: string): string[] | undefined => {
    const items = text.split(',').map((item) => parse(item.trim()));
    return items.length <= MAX_ITEMS && items.every((item) => item !== undefined) ? [...new Set(items)] : undefined;
  };
  return { expected: `up to ${MAX_ITEMS} items with commas between them, each ${expected}`, parse: parseAll };
}

const MAX_ITEMS = 20;
const digits = (text: string): number => (/^\d+$/.test(text) ? Number(text) : Number.NaN);
const count = (least: number, most: number): Format<number> => within(least, most, digits, '');
const seconds = (least: number, most: number): Format<number> =>
  within(least, most, (text) => digits(text) || (durationMs(text) ?? Number.NaN) / 1000, 's');
const boolean: Format<boolean> = {
  expected: 'true or false',
  parse: (text) => (/^(1|t|true)$/i.test(text) ? true : /^(0|f|false)$/i.test(text) ? false : undefined),
};
const DNS_NAME = '(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*';
const dnsName = lowerCase(matching(new RegExp(`^(?![\\d.]+$)${DNS_NAME}$`), 'a DNS name'));
const name = matching(/^[!-~]([ -~]{0,126}[!-~])?$/, 'a name of at most 128 ASCII characters');
const protocol = among('tcp', 'http', 'https');

const FORMATS = {
  name,
  // The empty text drops the cluster's default.
  location: lowerCase(matching(/^([a-z]{3}\d?)?$/, 'a location, such as fsn1')),
  'network-zone': lowerCase(matching(/^([a-z]{2}-[a-z]{1,20})?$/, 'a zone, such as eu-central')),
  type: lowerCase(matching(/^[a-z0-9]{1,16}$/, 'a type, such as lb11')),
  'algorithm-type': among('round_robin', 'least_connections'),
  'disable-public-network': boolean,
  'disable-private-ingress': boolean,
  'ipv6-disabled': boolean,
  'ipv4-rdns': dnsName,
  'ipv6-rdns': dnsName,
  hostname: dnsName,
  'use-private-ip': boolean,
  'private-ipv4': { expected: 'an IPv4 address', parse: (text: string) => (isIPv4(text) ? text : undefined) },
  'private-subnet-ip-range': {
    expected: 'an IPv4 range',
    parse: (text: string) => (isIPv4Cidr(text) ? text : undefined),
  },
  'node-selector': { expected: 'a label selector', parse: parseSelector },
  protocol,
  'uses-proxyprotocol': boolean,
  'http-cookie-name': matching(/^[\w!#$%&'*+.^`|~-]{1,100}$/, "a cookie's name"),
  'http-cookie-lifetime': seconds(30, 86_400),
  'http-timeout-idle': seconds(30, 300),
  'http-sticky-sessions': boolean,
  'http-redirect-http': boolean,
  'http-certificates': listOf(name),
  'certificate-type': among('uploaded', 'managed'),
  'http-managed-certificate-name': name,
  'http-managed-certificate-domains': listOf(lowerCase(matching(new RegExp(`^(\\*\\.)?${DNS_NAME}$`), 'a DNS name'))),
  'health-check-protocol': protocol,
  'health-check-port': count(1, 65_535),
  'health-check-interval': seconds(3, 60),
  'health-check-timeout': seconds(1, 60),
  'health-check-retries': count(1, 5),
  'health-check-http-domain': lowerCase(
    matching(new RegExp(`^(?=.{1,128}$)${DNS_NAME}$`), 'a DNS name of at most 128 characters'),
  ),
  'health-check-http-path': matching(/^\/[!-~]{0,255}$/, 'a path that starts with /'),
  'health-check-http-validate-certificate': boolean,
  'http-status-codes': listOf(matching(/^[1-5][\d?]{2}$/, 'a code such as 200 or 2??')),
};

export type AnnotationName = keyof typeof FORMATS;
export type Annotations = { [Name in AnnotationName]?: ReturnType<(typeof FORMATS)[Name]['parse']> };
export const ANNOTATION_NAMES = Object.keys(FORMATS) as AnnotationName[];

/** Two balancers cannot share these, so they make no sense as defaults. */
const OF_ONE_SERVICE = ['name', 'private-ipv4', 'http-managed-certificate-name'];

/** `invalid` gets the name of the first value that cannot be read, and what it must be. */
function parseAll(entries: [string, string][], invalid: (name: string, expected: string) => Error): Annotations {
  const parsed = entries.map(([key, text]) => {
    const { expected, parse } = FORMATS[key as AnnotationName];
    if (text.length > MAX_ANNOTATION_LENGTH) throw invalid(key, `at most ${MAX_ANNOTATION_LENGTH} characters long`);
    const value = parse(text.trim());
    if (value === undefined) throw invalid(key, expected);
    return [key, value];
  });
  return Object.fromEntries(parsed);
}

export function annotationInvalid(name: string, problem: string): Stalled {
  return new Stalled('AnnotationInvalid', `The annotation ${ANNOTATION_PREFIX}${name} ${problem}`);
}

/** A Service's own, and the names of those that we do not know. A guess might expose it, so a bad value throws. */
export function annotationsOf({ metadata }: KubeService): { own: Annotations; unknown: string[] } {
  const entries = Object.entries(metadata.annotations ?? {}).flatMap(([key, text]): [string, string][] =>
    key.startsWith(ANNOTATION_PREFIX) ? [[key.slice(ANNOTATION_PREFIX.length), text]] : [],
  );
  const known = entries.filter(([key]) => Object.hasOwn(FORMATS, key));
  const own = parseAll(known, (key, expected) => annotationInvalid(key, `must be ${expected}`));
  return { own, unknown: entries.filter((entry) => !known.includes(entry)).map(([key]) => key) };
}

/** People paste the annotations' whole names here too. With no word on it, balancers go where the cluster is. */
export function defaultsOf({ spec }: HetznerCluster): Annotations {
  const invalid = (key: string, problem: string): Error =>
    new Stalled('LoadBalancerDefaultsInvalid', `spec.cloudProvider.loadBalancerDefaults["${key}"] ${problem}`);
  const entries = Object.entries(spec.cloudProvider?.loadBalancerDefaults ?? {}).map(
    ([given, text]): [string, string] => {
      const key = given.replace(ANNOTATION_PREFIX, '');
      if (!Object.hasOwn(FORMATS, key)) throw invalid(key, 'is no annotation that we support: correct or remove it');
      if (OF_ONE_SERVICE.includes(key)) throw invalid(key, 'suits one Service alone: set it there');
      return [key, text];
    },
  );
  const defaults = parseAll(entries, (key, expected) => invalid(key, `must be ${expected}`));
  const location = spec.controlPlaneLoadBalancer?.region ?? spec.controlPlaneRegions[0];
  return defaults['network-zone'] ? defaults : { location, ...defaults };
}
