import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { MACHINE_VERSION_PLACEHOLDER } from '../../../api/names.ts';
import { contains, overlaps } from '../../../domain/addresses/ip.ts';
import { FLAVOUR_VARIABLES, fillTemplate } from '../../harness/release.ts';

// What makes each flavour fit for production. The classes' patches need Cluster API: see journeys/classes.ts.

const FLAVOURS = readdirSync('config/templates').filter((file) => !/topology|clusterclass/.test(file));
const WITH_CLASS = readdirSync('config/templates').filter((file) => !file.includes('topology'));
const except = (files, pattern) => files.filter((file) => !pattern.test(file));

/** The specs of a kind's objects, and of its templates. */
function specsOf(file, kind, variables = {}) {
  return fillTemplate(file, { ...FLAVOUR_VARIABLES, ...variables }).flatMap((object) => {
    if (object.kind === `${kind}Template`) return [object.spec.template.spec];
    return object.kind === kind ? [object.spec] : [];
  });
}

const hetznerClusterOf = (file, variables = {}) => specsOf(file, 'HetznerCluster', variables)[0];

function kubeadmConfigsOf(file, variables = {}) {
  const controlPlanes = specsOf(file, 'KubeadmControlPlane', variables).map((spec) => spec.kubeadmConfigSpec);
  return [...controlPlanes, ...specsOf(file, 'KubeadmConfig', variables)];
}

/** Each way into a cloud server, as "servers port sources". */
function openingsOf(file, variables = {}) {
  const { hcloudFirewalls = [] } = hetznerClusterOf(file, variables);
  expect(hcloudFirewalls.map(({ appliesTo }) => appliesTo)).toContain('All');
  return hcloudFirewalls.flatMap(({ appliesTo, rules }) =>
    rules.flatMap(({ port, sourceIPs }) => (sourceIPs.length > 0 ? `${appliesTo} ${port} ${sourceIPs.join(' ')}` : [])),
  );
}

test.each([
  ['cluster-template.yaml', []],
  ['cluster-template-network.yaml', []],
  ['cluster-template-private.yaml', []],
  ['cluster-template-hybrid.yaml', []],
  ['cluster-template-flatcar.yaml', ['Rescue 22 192.0.2.7/32']],
  ['cluster-template-talos.yaml', ['Rescue 22 192.0.2.7/32', 'ControlPlane 50000 192.0.2.7/32']],
])('%s opens its cloud servers only to the operator, and to those who are named for SSH', (file, forOperator) => {
  const variables = { OPERATOR_SOURCE_RANGES: '192.0.2.7/32' };
  expect(openingsOf(file, variables)).toEqual(forOperator);
  const named = openingsOf(file, { ...variables, SSH_SOURCE_RANGES: '198.51.100.0/24,2001:db8::/32' });
  expect(named[0]).toBe('All 22 198.51.100.0/24 2001:db8::/32');
});

test.each(except(FLAVOURS, /talos/))('%s gives every node a firewall and a private address', (file) => {
  const variables = { METADATA_SERVICE_IP: '192.0.2.254', OPERATOR_SOURCE_RANGES: '192.0.2.7/32' };
  const commands = kubeadmConfigsOf(file, variables).map(({ preKubeadmCommands }) => preKubeadmCommands.join('\n'));
  for (const text of commands) expect(text).toContain("node-firewall '192.0.2.254'");
  const filtering = commands.filter((text) => text.includes("node-firewall '192.0.2.254' '192.0.2.7/32'"));
  expect(filtering).toHaveLength(specsOf(file, 'HetznerBareMetalMachine').length);
  expect(commands.filter((text) => text.includes('203.0.113.200'))).toHaveLength(file.includes('failover') ? 1 : 0);
  expect(JSON.stringify(kubeadmConfigsOf(file))).not.toMatch(/public_ipv4|set-node-address public/);
});

test.each(FLAVOURS)('%s has private networks for its nodes, with room for pod routes and further hosts', (file) => {
  const { hcloudNetwork, vSwitch, cloudProvider } = hetznerClusterOf(file);
  const { pods, services } = specsOf(file, 'Cluster')[0].clusterNetwork;
  const [podRange, serviceRange] = [pods.cidrBlocks[0], services.cidrBlocks[0]];
  const hasCloud = !file.includes('failover');
  expect(Boolean(hcloudNetwork?.enabled)).toBe(hasCloud);
  expect(cloudProvider.loadBalancerDefaults).toEqual(hasCloud ? { 'use-private-ip': 'true' } : undefined);
  expect(Boolean(vSwitch)).toBe(specsOf(file, 'HetznerBareMetalMachine').length > 0);
  expect(vSwitch?.onLinkRange).toBe(vSwitch && '10.0.16.0/20');
  expect(contains(hcloudNetwork?.cidrBlock ?? '10.0.0.0/16', podRange)).toBe(true);
  expect(['10.0.0.0/24', '10.0.16.0/20', serviceRange].filter((range) => overlaps(range, podRange))).toEqual([]);
});

test('a vSwitch range of your own is on the link, with no second variable', () => {
  const { vSwitch } = hetznerClusterOf('cluster-template-hybrid.yaml', { HETZNER_VSWITCH_RANGE: '10.0.64.0/22' });
  expect(vSwitch).toMatchObject({ ipRange: '10.0.64.0/22', onLinkRange: '10.0.64.0/22' });
});

test.each(except(FLAVOURS, /dedicated|failover/))('%s spreads its control planes by one variable', (file) => {
  const regionsWith = (variables) => hetznerClusterOf(file, variables).controlPlaneRegions;
  expect([regionsWith({}), regionsWith({ HCLOUD_REGION: 'hel1' })]).toEqual([['fsn1'], ['hel1']]);
  expect(regionsWith({ HCLOUD_CONTROL_PLANE_REGIONS: 'fsn1,nbg1,hel1' })).toEqual(['fsn1', 'nbg1', 'hel1']);
});

test.each(except(WITH_CLASS, /failover/))("%s's load balancer asks /readyz, and has time to see it fail", (file) => {
  const { healthCheck } = hetznerClusterOf(file).controlPlaneLoadBalancer;
  expect(healthCheck).toMatchObject({ protocol: 'https', path: '/readyz', statusCodes: ['200'] });
  const text = JSON.stringify(fillTemplate(file, FLAVOUR_VARIABLES));
  const delay = Number(/shutdown-delay-duration\D+(\d+)s/.exec(text)?.[1]);
  expect(delay).toBeGreaterThan(healthCheck.intervalSeconds * healthCheck.retries + healthCheck.timeoutSeconds);
});

test.each(except(WITH_CLASS, /talos/))('%s installs the version of each Machine', (file) => {
  for (const { preKubeadmCommands } of kubeadmConfigsOf(file)) {
    expect(preKubeadmCommands.join()).toContain(` ${MACHINE_VERSION_PLACEHOLDER} `);
    expect(preKubeadmCommands.join()).not.toContain(FLAVOUR_VARIABLES.KUBERNETES_VERSION);
  }
});

test("the manual lists the classes' variables, and each reaches a patch", () => {
  const page = readFileSync('docs/reference/templates.md', 'utf8');
  const rows = [...page.matchAll(/^\| (.+?) \| (Both|`hetzner[\w-]*`) \|/gm)];
  for (const name of ['hetzner', 'hetzner-dedicated']) {
    const [{ variables, patches }] = specsOf(`clusterclass-${name}.yaml`, 'ClusterClass');
    const names = variables.map((variable) => variable.name);
    const listed = rows.flatMap(([, cell, owner]) =>
      ['Both', `\`${name}\``].includes(owner) ? cell.match(/\w+/g) : [],
    );
    expect(new Set(listed)).toEqual(new Set(names));
    for (const variable of names)
      expect(JSON.stringify(patches)).toMatch(new RegExp(`( \\.|"variable":")${variable}\\b`));
  }
});

test.each(WITH_CLASS)('%s limits remediation, resets before it replaces, and keeps its hosts', (file) => {
  const [clusterClass] = specsOf(file, 'ClusterClass');
  const classes = clusterClass?.workers.machineDeployments ?? [];
  const checks = clusterClass
    ? [clusterClass.controlPlane, ...classes].map(({ healthCheck }) => healthCheck)
    : specsOf(file, 'MachineHealthCheck');
  // A percentage is rounded down, so a pool of one would never heal.
  const limits = checks.map(({ remediation }) => remediation.triggerIf.unhealthyLessThanOrEqualTo);
  expect(limits).toEqual([1, ...Array(checks.length - 1).fill(3)]);
  const pools = [
    ...classes.map(({ healthCheck, minReadySeconds }) => [healthCheck.remediation.maxInFlight, minReadySeconds]),
    ...specsOf(file, 'MachineDeployment').map((it) => [it.remediation?.maxInFlight, it.template.spec.minReadySeconds]),
  ];
  expect(pools).toEqual(Array(checks.length - 1).fill(['20%', 60]));
  for (const { strategy } of specsOf(file, 'HCloudRemediation')) expect(strategy.retryLimit).toBe(2);
  // A control plane whose host has died must take a spare.
  for (const { kind, metadata, spec } of fillTemplate(file, FLAVOUR_VARIABLES)) {
    if (kind !== 'HetznerBareMetalMachineTemplate') continue;
    expect(spec.template.spec.reuseHost ?? false).toBe(!metadata.name.includes('control-plane'));
  }
});

test.each(WITH_CLASS)("%s has the autoscaler wait as long as a pool's nodes may take, and know their label", (file) => {
  const pools = fillTemplate(file, FLAVOUR_VARIABLES).flatMap((object) =>
    object.kind === 'MachineDeployment' ? [object] : (object.spec?.workers?.machineDeployments ?? []),
  );
  for (const pool of pools) {
    const isCloud = (pool.class ?? pool.metadata.name).endsWith('cloud');
    const cloudTime = /flatcar|talos/.test(file) ? '15m' : '7m';
    expect(pool.metadata.annotations).toEqual({
      'cluster.x-k8s.io/autoscaling-options-maxnodeprovisiontime': isCloud ? cloudTime : '45m',
      'capacity.cluster-autoscaler.kubernetes.io/labels': `instance.hetzner.cloud/provided-by=${isCloud ? 'cloud' : 'robot'}`,
    });
  }
});
