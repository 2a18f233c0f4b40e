import { describe, expect, test } from '@jest/globals';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { KINDS } from '../../../api/kinds.ts';
import { withGateways } from '../../harness/fixtures/nat.ts';
import { cluster, INSTALL_IMAGE, infrastructure, SSH_SPEC } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';

const sandbox = useSandbox({ operator: false });

const VALID = {
  HetznerCluster: cluster()[0].spec,
  HCloudMachine: { type: 'cx23', imageName: 'ubuntu-24.04' },
  HCloudRemediation: { strategy: { timeout: '3m' } },
  HetznerBareMetalHost: { serverID: 1001 },
  HetznerBareMetalMachine: { installImage: INSTALL_IMAGE, sshSpec: SSH_SPEC },
  HetznerIPRange: { vSwitchID: 1, cidr: '10.0.16.0/24' },
  HetznerIPAddress: { vSwitchID: 1, address: '10.0.16.2', hostName: 'host' },
};
let count = 0;

async function create(kind: string, spec: object = {}) {
  const name = `object-${++count}`;
  await sandbox.management.admin.apply(infrastructure(kind, name, { ...VALID[kind], ...spec }));
  return name;
}

async function change(kind: string, spec: object, patch: object) {
  const resource = KINDS.find((candidate) => candidate.kind === kind);
  return sandbox.management.admin.patch(resource, await create(kind, spec), { spec: patch });
}

const image = (image: object, rest = {}) => ({ installImage: { ...INSTALL_IMAGE, image, ...rest } });
const firewall = (rule: object) => ({
  hcloudFirewalls: [{ name: 'a', rules: [{ direction: 'in', protocol: 'tcp', ...rule }] }],
});
const BALANCER = { controlPlaneLoadBalancer: { region: 'fsn1' } };
const FAILOVER = { controlPlaneFailoverIP: '203.0.113.200' };
const CLAIMED = { consumerRef: { name: 'worker' }, status: { hetznerClusterRef: 'demo' } };

describe('the API server', () => {
  test.each<[string, string, object]>([
    ['HetznerCluster', 'controlPlaneRegions[0]', { controlPlaneRegions: ['FSN1'] }],
    ['HetznerCluster', 'hcloudNetwork.cidrBlock', { hcloudNetwork: { enabled: true, cidrBlock: '10.0.0.1/16' } }],
    ['HetznerCluster', 'hcloudNetwork.enabled', { hcloudNetwork: { enabled: false, routes: { enabled: true } } }],
    ['HetznerCluster', 'controlPlaneLoadBalancer.region', { controlPlaneLoadBalancer: {} }],
    [
      'HetznerCluster',
      'controlPlaneLoadBalancer.publicInterface',
      { controlPlaneLoadBalancer: { region: 'fsn1', publicInterface: false } },
    ],
    [
      'HetznerCluster',
      'controlPlaneLoadBalancer.healthCheck.protocol',
      { controlPlaneLoadBalancer: { region: 'fsn1', healthCheck: { path: '/' } } },
    ],
    ...[
      '',
      ' 203.0.113.200',
      '203.0.113.200\n',
      '203.0.113.200/32',
      '203.0.113.020',
      '2001:DB8::2',
      '::ffff:203.0.113.200',
    ].map((controlPlaneFailoverIP) => ['HetznerCluster', 'controlPlaneFailoverIP', { controlPlaneFailoverIP }]),
    ['HetznerCluster', 'controlPlaneFailoverIP', { ...FAILOVER, ...BALANCER }],
    ...['203.0.113.201', ' 203.0.113.200', '2001:db8::2'].map((host) => [
      'HetznerCluster',
      'controlPlaneEndpoint.host',
      { ...FAILOVER, controlPlaneEndpoint: { host } },
    ]),
    ['HetznerCluster', 'controlPlaneEndpoint.port', { ...FAILOVER, controlPlaneEndpoint: { port: 65536 } }],
    ['HetznerCluster', 'vSwitch', { vSwitch: {} }],
    ['HetznerCluster', 'vSwitch.vlanID', { vSwitch: { id: 1, vlanID: 100 } }],
    ['HetznerCluster', 'vSwitch.ipRange', { vSwitch: { vlanID: 4010 } }],
    ['HetznerCluster', 'vSwitch.ipRange', { vSwitch: { id: 1, ipRange: 'fd00::/64' } }],
    [
      'HetznerCluster',
      'vSwitch.onLinkRange',
      { vSwitch: { id: 1, ipRange: '10.0.16.0/24', onLinkRange: '10.0.32.0/22' } },
    ],
    ['HetznerCluster', 'csrApproval.extraIPRanges[0]', { csrApproval: { extraIPRanges: ['100.64.0.1'] } }],
    ['HetznerCluster', 'csrApproval.extraDNSSuffixes[0]', { csrApproval: { extraDNSSuffixes: ['*.example.com'] } }],
    ['HetznerCluster', 'hcloudFirewalls[0].rules[0].port', firewall({ sourceIPs: ['0.0.0.0/0'] })],
    ['HetznerCluster', 'hcloudFirewalls[0].rules[0].direction', firewall({ port: '22' })],
    ['HCloudMachine', 'imageName', { imageName: undefined }],
    ['HCloudMachine', 'imageURLCommand', { imageName: undefined, imageURL: 'oci://example.com/a' }],
    [
      'HCloudMachine',
      'imageURLCommand',
      { imageName: undefined, imageURL: 'oci://example.com/a', imageURLCommand: '../a' },
    ],
    ['HCloudMachine', 'imageURL', { imageName: undefined, imageURL: 'node image', imageURLCommand: 'write.sh' }],
    ['HCloudRemediation', 'strategy.timeout', { strategy: { timeout: '-3m' } }],
    ['HCloudRemediation', 'strategy.timeout', { strategy: { timeout: '180' } }],
    ['HetznerCluster', 'hcloudNetwork.enabled', { hcloudNetwork: { enabled: false, natGateway: { enabled: true } } }],
    ['HetznerCluster', 'hcloudNetwork.natGateway.replicas', withGateways({ replicas: 3 })],
    ['HetznerCluster', 'hcloudNetwork.natGateway.primaryIPs', withGateways({ primaryIPs: ['a', 'b'] })],
    ['HetznerCluster', 'hcloudFirewalls', { ...withGateways(), hcloudFirewalls: [{ name: 'nat-gateway' }] }],
    ['HetznerBareMetalHost', 'serverID', { serverID: 0 }],
    ['HetznerBareMetalHost', 'vSwitchIP', { vSwitchIP: '10.0.16.11/24' }],
    ['HetznerBareMetalHost', 'vSwitchIP', { vSwitchIP: '10.0.016.11' }],
    ['HetznerBareMetalMachine', 'installImage.image', image({})],
    ['HetznerBareMetalMachine', 'installImage.image.url', image({ name: 'a', url: 'https://example.com/a.iso' })],
    ['HetznerBareMetalMachine', 'installImage.image.sha256', image({ path: '/a.tar', sha256: 'abc' })],
    [
      'HetznerBareMetalMachine',
      'installImage.imageURLCommand',
      image({ url: 'oci://a/b' }, { imageURLCommand: '/bin/a' }),
    ],
    [
      'HetznerBareMetalMachine',
      'installImage.deviceStringType',
      image({ path: '/a.tar' }, { deviceStringType: 'wwn' }),
    ],
    [
      'HetznerBareMetalMachine',
      'hostSelector.matchExpressions[0].operator',
      { hostSelector: { matchExpressions: [{ key: 'a', operator: 'Has', values: [] }] } },
    ],
    ['HetznerIPRange', 'cidr', { cidr: '10.0.16.0/31' }],
    ['HetznerIPRange', 'cidr', { cidr: '10.0.16.0' }],
  ])('refuses a %s with a bad %s, naming it', async (kind, field, spec) => {
    await expect(create(kind, spec)).rejects.toThrow(`spec.${field}: `);
  });

  test.each([
    ['HetznerCluster', 'hcloudNetwork.enabled', {}, { hcloudNetwork: { enabled: true } }],
    [
      'HetznerCluster',
      'hcloudNetwork.cidrBlock',
      { hcloudNetwork: { enabled: true } },
      { hcloudNetwork: { cidrBlock: '10.0.0.0/8' } },
    ],
    ['HetznerCluster', 'controlPlaneFailoverIP', {}, FAILOVER],
    ['HetznerCluster', 'controlPlaneFailoverIP', FAILOVER, { controlPlaneFailoverIP: '203.0.113.201' }],
    ['HetznerCluster', 'controlPlaneFailoverIP', FAILOVER, { controlPlaneFailoverIP: null }],
    ['HetznerCluster', 'controlPlaneEndpoint.port', FAILOVER, { controlPlaneEndpoint: { port: 443 } }],
    ['HetznerCluster', 'controlPlaneLoadBalancer.enabled', BALANCER, { controlPlaneLoadBalancer: null }],
    ['HetznerCluster', 'controlPlaneLoadBalancer.region', BALANCER, { controlPlaneLoadBalancer: { region: 'nbg1' } }],
    [
      'HetznerCluster',
      'controlPlaneLoadBalancer.enableProxyProtocol',
      { controlPlaneLoadBalancer: { region: 'fsn1', enableProxyProtocol: true } },
      { controlPlaneLoadBalancer: { enableProxyProtocol: false } },
    ],
    ['HetznerCluster', 'vSwitch', { vSwitch: { id: 1 } }, { vSwitch: { id: 2 } }],
    ['HetznerCluster', 'vSwitch', { vSwitch: { id: 1 } }, { vSwitch: null }],
    ['HCloudMachine', 'type', {}, { type: 'cx33' }],
    ['HCloudMachine', 'placementGroupName', {}, { placementGroupName: 'a' }],
    ['HetznerBareMetalHost', 'serverID', {}, { serverID: 1002 }],
    ['HetznerBareMetalHost', 'status', CLAIMED, { status: null, consumerRef: null }],
    ['HetznerBareMetalMachine', 'installImage', {}, { installImage: { swraid: 1 } }],
    ['HetznerBareMetalMachine', 'sshSpec', {}, { sshSpec: null }],
    ['HetznerBareMetalMachine', 'providerID', { providerID: 'hrobot://1' }, { providerID: null }],
    ['HetznerIPRange', 'cidr', {}, { cidr: '10.0.17.0/24' }],
    ['HetznerIPAddress', 'hostName', {}, { hostName: 'other' }],
  ])("refuses to change a %s's %s, naming it", async (kind, field, spec, patch) => {
    await expect(change(kind, spec, patch)).rejects.toThrow(`spec.${field}: `);
  });

  test.each([
    ['HetznerCluster', {}, { vSwitch: { id: 1 } }],
    ['HetznerCluster', { hcloudNetwork: { enabled: true } }, { hcloudNetwork: { routes: { enabled: true } } }],
    ['HetznerCluster', BALANCER, { controlPlaneLoadBalancer: { type: 'lb21', enableProxyProtocol: true } }],
    ['HetznerCluster', {}, { csrApproval: { extraIPRanges: ['FD00:0::/8', '100.64.0.0/10'] } }],
    ['HetznerBareMetalMachine', {}, { providerID: 'hrobot://1' }],
    ['HetznerBareMetalHost', CLAIMED, { maintenanceMode: true, vSwitchIP: '10.0.16.11' }],
  ])('lets a %s with %j take %j', async (kind, spec, patch) => {
    expect((await change(kind, spec, patch)).spec).toMatchObject(patch);
  });

  test('fills in the defaults, and makes no load balancer or network of an absent one', async () => {
    const { admin } = sandbox.management;
    const { spec } = await admin.get(HetznerCluster, await create('HetznerCluster'));
    expect(spec.hetznerSecretRef.key.hetznerRobotUser).toBe('hetzner-robot-user');
    expect([spec.controlPlaneLoadBalancer, spec.hcloudNetwork]).toEqual([undefined, undefined]);
    const machine = await admin.get(
      HCloudMachine,
      await create('HCloudMachine', { publicNetwork: { enableIPv4: false } }),
    );
    expect(machine.spec.publicNetwork).toEqual({ enableIPv4: false, enableIPv6: true });
  });
});

test("kubectl get tells a host's story", async () => {
  const { admin } = sandbox.management;
  const vSwitch = { id: 1, vlanID: 4010, ip: '10.0.16.11' };
  const status = { ...CLAIMED.status, provisioningState: 'provisioned', ipv4: '203.0.113.10', vSwitch };
  const name = await create('HetznerBareMetalHost', { ...CLAIMED, status });
  const conditions = [{ type: 'Ready', status: 'True', reason: 'Ready', lastTransitionTime: '2026-01-02T03:04:05Z' }];
  await admin.patch(HetznerBareMetalHost, name, { status: { conditions } }, 'status');

  const [header, row] = (await admin.kubectl(['get', 'hbmh', name])).split('\n').map((line) => line.split(/ {2,}/));
  expect(Object.fromEntries(header.map((title, index) => [title, row[index]]))).toMatchObject({
    STATE: 'provisioned',
    IPV4: '203.0.113.10',
    'VSWITCH IP': '10.0.16.11',
    CONSUMER: 'worker',
    READY: 'True',
  });
});

test.each(KINDS.filter(({ columns }) => columns))('every column of $kind shows a field that exists', (kind) => {
  const paths = kind.columns.map(({ jsonPath }) => jsonPath).filter((path) => !path.startsWith('.metadata'));
  const fieldAt = (path: string) =>
    path
      .replace(/\[.*\]/, '')
      .split('.')
      .slice(1)
      .reduce((schema, name) => (schema?.items ?? schema)?.properties?.[name] ?? schema?.additionalProperties, {
        properties: kind,
      });
  expect(paths.filter((path) => !fieldAt(path))).toEqual([]);
});
