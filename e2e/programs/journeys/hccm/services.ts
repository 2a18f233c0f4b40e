import type { SimulatedLoadBalancer } from '../../../harness/cloud/model.ts';

/** A Service as people write it. The journey creates it once under each provider. */
export interface Sample {
  name: string;
  annotations?: Record<string, string>;
  spec?: object;
  /** What somebody changes in Hetzner's console once it is served. */
  byHand?: (balancer: SimulatedLoadBalancer) => void;
  /** Its load balancer is left from an earlier Service, and has that one's UID. */
  isRecreated?: boolean;
  /** Hetzner refuses what HCCM sends for it, so it never gets a listener there. */
  stallsHccm?: boolean;
  /** Of its condition `LoadBalancerReady`, if that is not `Ready`. */
  reason?: string;
}

export const UPLOADED_CERTIFICATES = ['shop', 'blog'];
export const WITH_NO_NODE = 'no-node';

const ports = (...numbers: number[]): object => ({ ports: numbers.map((port) => ({ name: `tcp-${port}`, port })) });
const LOCAL = { externalTrafficPolicy: 'Local' };

/** What two load balancers cannot share differs by `edition`, which is 1 or 2. */
export function samples(edition: number, certificateID: number): Sample[] {
  return [
    { name: 'plain' },
    {
      name: 'ingress-nginx',
      annotations: { name: `ingress-${edition}`, 'uses-proxyprotocol': 'true', 'disable-private-ingress': 'true' },
      spec: { ...ports(80, 443), ...LOCAL },
    },
    { name: 'local', spec: LOCAL },
    {
      name: 'local-own-check',
      annotations: { 'health-check-protocol': 'http', 'health-check-port': '10254', 'health-check-http-path': '/ok' },
      spec: LOCAL,
    },
    {
      name: 'proxy-by-hand',
      byHand: ({ services }) => {
        for (const service of services) service.proxyprotocol = true;
      },
    },
    {
      name: 'tuned-by-hand',
      annotations: { protocol: 'http' },
      byHand: (balancer) => {
        balancer.algorithm = { type: 'least_connections' };
        balancer.public_net.ipv4.dns_ptr = 'by-hand.example.com';
        for (const { health_check, http } of balancer.services) {
          Object.assign(health_check, { interval: 7, timeout: 4, retries: 2 });
          Object.assign(http ?? {}, { sticky_sessions: true, cookie_name: 'BYHAND', timeout_idle: 120 });
        }
      },
    },
    {
      name: 'http',
      annotations: {
        protocol: 'HTTP',
        'http-sticky-sessions': 'True',
        'http-cookie-name': 'SESSION',
        'http-cookie-lifetime': '1h30m',
        'http-timeout-idle': '2m',
      },
    },
    {
      name: 'http-path-alone',
      annotations: { protocol: 'http', 'health-check-http-path': '/healthz', 'http-status-codes': '200' },
    },
    { name: 'http-retries-alone', annotations: { protocol: 'http', 'health-check-retries': '2' } },
    {
      name: 'http-check',
      annotations: {
        'health-check-protocol': 'http',
        'health-check-interval': '10s',
        'health-check-timeout': '2500ms',
        'health-check-retries': '5',
        'health-check-http-domain': 'Shop.example.com:8443',
        'health-check-http-path': '/ready?full=1',
        'health-check-http-validate-certificate': '1',
        'http-status-codes': '2*,30?',
      },
    },
    {
      name: 'https',
      annotations: { protocol: 'https', 'http-certificates': `${certificateID},blog`, 'http-redirect-http': 'true' },
      spec: ports(443),
    },
    {
      name: 'https-path-alone',
      annotations: { protocol: 'https', 'http-certificates': 'shop', 'health-check-http-path': '/healthz' },
      spec: ports(443),
    },
    {
      name: 'managed',
      annotations: {
        protocol: 'https',
        'certificate-type': 'managed',
        'http-managed-certificate-domains': 'example.com,*.example.com',
      },
      spec: ports(443),
    },
    {
      name: 'managed-by-name',
      annotations: {
        protocol: 'https',
        'certificate-type': 'managed',
        'http-managed-certificate-name': `managed-${edition}`,
        'http-managed-certificate-domains': 'www.example.com',
      },
      spec: ports(443),
    },
    { name: 'public-targets', annotations: { 'use-private-ip': 'false', 'ipv6-disabled': 'true' } },
    { name: 'private', annotations: { 'disable-public-network': 'true', 'private-ipv4': `10.0.0.20${edition}` } },
    { name: 'in-subnet', annotations: { 'private-subnet-ip-range': '10.0.0.0/24', location: 'nbg1' } },
    { name: 'selected', annotations: { 'node-selector': 'pool in (ingress, edge),!draining' } },
    {
      name: 'named',
      annotations: {
        hostname: 'lb.example.com',
        'ipv4-rdns': 'lb.example.com',
        'ipv6-rdns': 'lb6.example.com',
        type: 'lb21',
        'algorithm-type': 'Least_Connections',
      },
    },
    { name: 'two-places', annotations: { location: 'fsn1', 'network-zone': 'backend' } },
    { name: 'zone', annotations: { location: '', 'network-zone': 'eu-central' } },
    {
      name: 'empty-values',
      annotations: {
        'node-selector': '',
        'network-zone': '',
        'ipv4-rdns': '',
        'certificate-type': '',
        'http-managed-certificate-name': '',
        'http-managed-certificate-domains': '',
        'health-check-http-domain': '',
        'health-check-http-path': '',
        'http-status-codes': '',
      },
    },
    { name: 'empty-hostname', annotations: { hostname: '' } },
    {
      name: 'with-udp',
      spec: { ports: ['TCP', 'UDP'].map((protocol) => ({ name: protocol.toLowerCase(), protocol, port: 53 })) },
    },
    { name: 'recreated', annotations: { name: `shop-${edition}` }, isRecreated: true },
    { name: 'open-ranges', spec: { loadBalancerSourceRanges: ['0.0.0.0/0'] } },
    { name: 'restricted', spec: { loadBalancerSourceRanges: ['198.51.100.0/24'] }, reason: 'SourceRangesNotEnforced' },
    { name: WITH_NO_NODE, annotations: { 'node-selector': 'pool=none' }, reason: 'NoTargets' },
    {
      name: 'no-address',
      annotations: { 'disable-public-network': 'true', 'disable-private-ingress': 'true' },
      reason: 'NoAddress',
    },
    { name: 'interval-alone', annotations: { 'health-check-interval': '5s' }, stallsHccm: true },
    {
      name: 'redirect-clash',
      annotations: { protocol: 'https', 'http-certificates': 'shop', 'http-redirect-http': 'true' },
      spec: ports(80, 443),
      stallsHccm: true,
    },
    { name: 'of-metallb', spec: { loadBalancerClass: 'metallb.io/metallb' } },
  ];
}

// The differences that docs/reference/cloud-provider.md names, as the journey prints them. Each must show.

/** HCCM never finishes these two, and we do. */
const FINISHED = /^(of-hccm\/)?(interval-alone|redirect-clash)\.(services|targets|status)/;
/** HCCM lists an empty host name in place of the addresses. */
const EMPTY_HOSTNAME = /^(of-\w+\/)?empty-hostname\.status\.ingress\./;
const PROXY_MODE = /^of-hccm\/proxy-by-hand\.status\.ingress\.\d\.ipMode: /;
const SOURCE_RANGES = /^of-hccm\/restricted\.services\.80\./;
const LOCAL_CHECK = /^(of-ours\/)?local\.services\.80\.health_check\.(protocol|port|http)\b/;

export const NAMED_DIFFERENCES = {
  onLeaving: [FINISHED, EMPTY_HOSTNAME, PROXY_MODE, SOURCE_RANGES],
  whenNew: [FINISHED, EMPTY_HOSTNAME, LOCAL_CHECK, /^(restricted|no-address)\..* -> undefined$/],
  onGoingBack: [EMPTY_HOSTNAME, PROXY_MODE, SOURCE_RANGES, LOCAL_CHECK],
};

/** The Services that `doctor` must warn of before the switch: their load balancers change, or they are not Ready. */
export const ANNOUNCED = [
  /^interval-alone$/,
  /^redirect-clash$/,
  /^restricted$/,
  /^no-node$/,
  /^no-address$/,
  /^empty-hostname$/,
  /^proxy-by-hand$/,
];
