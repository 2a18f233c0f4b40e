import { isIPv4 } from 'node:net';
import { durationMs } from '../../api/duration.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { isIPv4Cidr } from '../addresses/ip.ts';
import { parseSelector } from '../hosts/selector.ts';
import { ANNOTATION_PREFIX, type KubeService, MAX_ANNOTATION_LENGTH } from './kubernetes-service.ts';

// The annotations of Hetzner's cloud controller, by their names after the prefix. Whatever works there is read here.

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

function listOf({ expected, parse }: Format<string>, most = 20): Format<string[]> {
  const parseAll = (text: string): string[] | undefined => {
    const items = text.split(',').flatMap((item) => (item.trim() ? [parse(item.trim())] : []));
    const fits = items.length > 0 && items.length <= most;
    return fits && items.every((item) => item !== undefined) ? [...new Set(items)] : undefined;
  };
  return { expected: `up to ${most} items with commas between them, each ${expected}`, parse: parseAll };
}

const digits = (text: string): number => (/^\d+$/.test(text) ? Number(text) : Number.NaN);
const unsigned = (text: string): string => text.replace(/^\+/, '');
const count = (least: number, most: number): Format<number> =>
  within(least, most, (text) => digits(unsigned(text)), '');
/** Parts of a second are dropped. */
const seconds = (least: number, most: number): Format<number> =>
  within(least, most, (text) => digits(text) || Math.floor((durationMs(unsigned(text)) ?? Number.NaN) / 1000), 's');
const boolean: Format<boolean> = {
  expected: 'true or false',
  parse: (text) => (/^(1|t|true)$/i.test(text) ? true : /^(0|f|false)$/i.test(text) ? false : undefined),
};
const DNS_NAME = '(?=.{1,253}$)[a-z0-9]([a-z0-9-]*[a-z0-9])?(\\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*';
const dnsName = lowerCase(matching(new RegExp(`^(?![\\d.]+$)${DNS_NAME}$`), 'a DNS name'));
const reverseName = lowerCase(matching(/^[\w.-]{1,254}$/, 'a DNS name'));
const name = matching(/^\P{Cc}{1,128}$/u, 'a name of at most 128 characters, on one line');
/** Only a create reads these, so any text will do until then. The empty one drops the cluster's default. */
const place = (example: string): Format<string> => lowerCase(matching(/^\P{Cc}{0,128}$/u, example));
const protocol = among('tcp', 'http', 'https');

const FORMATS = {
  name,
  location: place('a location, such as fsn1'),
  'network-zone': place('a zone, such as eu-central'),
  type: lowerCase(matching(/^[a-z0-9]{0,16}$/, 'a type, such as lb11')),
  'algorithm-type': among('round_robin', 'least_connections'),
  'disable-public-network': boolean,
  'disable-private-ingress': boolean,
  'ipv6-disabled': boolean,
  'ipv4-rdns': reverseName,
  'ipv6-rdns': reverseName,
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
  'http-cookie-name': matching(/^\P{Cc}{1,100}$/u, "a cookie's name of at most 100 characters"),
  'http-cookie-lifetime': seconds(30, 86_400),
  'http-timeout-idle': seconds(30, 300),
  'http-sticky-sessions': boolean,
  'http-redirect-http': boolean,
  'http-certificates': listOf(name),
  'certificate-type': {
    expected: 'uploaded or managed',
    parse: (text: string) => (/^managed$/i.test(text) ? 'managed' : text ? 'uploaded' : undefined),
  },
  'http-managed-certificate-name': name,
  'http-managed-certificate-domains': listOf(
    lowerCase(matching(new RegExp(`^(\\*\\.)?${DNS_NAME}$`), 'a DNS name')),
    100,
  ),
  'health-check-protocol': protocol,
  'health-check-port': count(1, 65_535),
  'health-check-interval': seconds(3, 60),
  'health-check-timeout': seconds(1, 60),
  'health-check-retries': count(1, 5),
  'health-check-http-domain': matching(/^[^\s%\\]{0,128}$/, 'a host of at most 128 characters, with no space, % or \\'),
  'health-check-http-path': matching(/^\S{1,256}$/, 'a path of at most 256 characters, with no space'),
  'health-check-http-validate-certificate': boolean,
  'http-status-codes': listOf(matching(/^[\d?*]{1,3}$/, 'a code such as 200, 2?? or 2*')),
};

export type AnnotationName = keyof typeof FORMATS;
export type Annotations = { [Name in AnnotationName]?: ReturnType<(typeof FORMATS)[Name]['parse']> };
export const ANNOTATION_NAMES = Object.keys(FORMATS) as AnnotationName[];

/** Two load balancers cannot share these, so they make no sense as defaults. */
const OF_ONE_SERVICE = ['name', 'private-ipv4', 'http-managed-certificate-name'];

export interface ParsedAnnotations {
  values: Annotations;
  /** The names that we do not know. */
  unknown: string[];
  /** Those whose values cannot be read, and what each must be. */
  invalid: Map<AnnotationName, string>;
}

function parseAll(entries: [string, string][]): ParsedAnnotations {
  const parsed: ParsedAnnotations = { values: {}, unknown: [], invalid: new Map() };
  for (const [key, text] of entries) {
    const name = ANNOTATION_NAMES.find((each) => each === key);
    if (!name) parsed.unknown.push(key);
    else if (text.length > MAX_ANNOTATION_LENGTH)
      parsed.invalid.set(name, `at most ${MAX_ANNOTATION_LENGTH} characters long`);
    else {
      const value = FORMATS[name].parse(text.trim());
      // Helm writes an empty text for a value that is not set. Only for `disable-public-network` could reading that as
      // unset expose a Service.
      const isUnset = !text.trim() && name !== 'disable-public-network';
      if (value !== undefined) Object.assign(parsed.values, { [name]: value });
      else if (!isUnset) parsed.invalid.set(name, FORMATS[name].expected);
    }
  }
  return parsed;
}

export function annotationInvalid(name: string, problem: string): Stalled {
  return new Stalled('AnnotationInvalid', `The annotation ${ANNOTATION_PREFIX}${name} ${problem}`);
}

/** A Service's own annotations, without the cluster's defaults. */
export function annotationsOf({ metadata }: KubeService): ParsedAnnotations {
  return parseAll(
    Object.entries(metadata.annotations ?? {}).flatMap(([key, text]): [string, string][] =>
      key.startsWith(ANNOTATION_PREFIX) ? [[key.slice(ANNOTATION_PREFIX.length), text]] : [],
    ),
  );
}

/**
 * Keys may have the annotations' prefix, since people paste whole names here. If the defaults name no location or zone,
 * load balancers go in the cluster's location.
 */
export function readDefaults({ spec }: HetznerCluster): ParsedAnnotations & { problem?: Stalled } {
  const entries = Object.entries(spec.cloudProvider?.loadBalancerDefaults ?? {}).map(
    ([key, text]): [string, string] => [key.replace(ANNOTATION_PREFIX, ''), text],
  );
  const parsed = parseAll(entries.filter(([key]) => !OF_ONE_SERVICE.includes(key)));
  const [fault] = [
    ...parsed.unknown.map((key) => `["${key}"] is no annotation that we support: correct or remove it`),
    ...entries.flatMap(([key]) =>
      OF_ONE_SERVICE.includes(key) ? `["${key}"] suits one Service alone: set it there` : [],
    ),
    ...[...parsed.invalid].map(([key, expected]) => `["${key}"] must be ${expected}`),
  ];
  const location = spec.controlPlaneLoadBalancer?.region ?? spec.controlPlaneRegions[0];
  return {
    ...parsed,
    values: parsed.values['network-zone'] ? parsed.values : { location, ...parsed.values },
    problem: fault
      ? new Stalled('LoadBalancerDefaultsInvalid', `spec.cloudProvider.loadBalancerDefaults${fault}`)
      : undefined,
  };
}

/** Throws if an entry is wrong. */
export function defaultsOf(cluster: HetznerCluster): Annotations {
  const { values, problem } = readDefaults(cluster);
  if (problem) throw problem;
  return values;
}
