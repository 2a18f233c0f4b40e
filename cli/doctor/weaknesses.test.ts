import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { FLAVOUR_VARIABLES, fillTemplate } from '../../e2e/harness/release.ts';
import { titleOf } from '../../operator/messages.ts';
import { weaknessesOf } from './weaknesses.ts';

function findingsIn(file, weaken = () => {}) {
  const objects = fillTemplate(file, FLAVOUR_VARIABLES);
  const find = (kind, suffix = '') => objects.find((one) => one.kind === kind && one.metadata.name.endsWith(suffix));
  weaken((kind, suffix) => find(kind, suffix).spec, objects);
  const weaknesses = weaknessesOf(find('Cluster'), find('HetznerCluster'), objects);
  return weaknesses.map(({ finding, objects }) => [finding, ...objects.map(titleOf)]);
}

const FLAVOURS = readdirSync('config/templates').filter((file) => !/topology|clusterclass/.test(file));

test.each(FLAVOURS)('%s has no weakness', (file) => {
  expect(findingsIn(file)).toEqual([]);
});

const CONTROL_PLANE = 'KubeadmControlPlane demo-control-plane';
const CLOUD = 'MachineDeployment demo-cloud';
const DEDICATED = 'MachineDeployment demo-dedicated';
const withVersion = (spec) =>
  spec('KubeadmConfigTemplate', 'cloud').template.spec.preKubeadmCommands.push('install-kubernetes v1.34.3');

test.each([
  ['Nodes talk over public addresses', DEDICATED, (spec) => delete spec('HetznerCluster').vSwitch],
  [
    'Cloud servers have no firewall',
    CLOUD,
    (spec) => Object.assign(spec('HetznerCluster').hcloudFirewalls[0], { appliesTo: 'ControlPlane' }),
  ],
  [
    'Dedicated servers have no firewall',
    DEDICATED,
    (spec) => delete spec('KubeadmConfigTemplate', 'dedicated').template.spec.preKubeadmCommands,
  ],
  [
    'Pods reach the metadata service',
    CONTROL_PLANE,
    (spec) => delete spec('KubeadmControlPlane').kubeadmConfigSpec.preKubeadmCommands,
  ],
  ['The version is written into a command', CLOUD, withVersion],
  [
    "The load balancer only checks that the API server's port is open",
    'HetznerCluster demo',
    (spec) => delete spec('HetznerCluster').controlPlaneLoadBalancer.healthCheck,
  ],
  [
    'API servers stop with no delay',
    CONTROL_PLANE,
    (spec) => delete spec('KubeadmControlPlane').kubeadmConfigSpec.clusterConfiguration.apiServer,
  ],
  [
    'A pool drains a node as soon as its successor is Ready',
    CLOUD,
    (spec) => delete spec('MachineDeployment', 'cloud').template.spec.minReadySeconds,
  ],
  [
    'A dedicated pool does not keep its hosts',
    'HetznerBareMetalMachineTemplate demo-dedicated',
    (spec) => delete spec('HetznerBareMetalMachineTemplate').template.spec.reuseHost,
  ],
  ['Nothing limits remediation', CLOUD, (spec) => delete spec('MachineDeployment', 'cloud').remediation],
  [
    'Nothing limits remediation',
    'MachineHealthCheck demo-cloud',
    (spec) => delete spec('MachineHealthCheck', 'cloud').remediation.triggerIf,
  ],
  [
    'A hung cloud server is replaced with no reset',
    'HCloudRemediationTemplate demo-cloud',
    (spec) => Object.assign(spec('HCloudRemediationTemplate', 'cloud').template.spec.strategy, { retryLimit: 1 }),
  ],
])('"%s" is found in %s, and the manual has its remedy', (finding, title, weaken) => {
  expect(findingsIn('cluster-template-hybrid.yaml', weaken)).toEqual([[finding, title]]);
  expect(readFileSync('docs/reference/hardening.md', 'utf8').toLowerCase()).toContain(finding.toLowerCase());
});

test("a version that the ClusterClass writes, and another cluster's pool, are no weakness", () => {
  const found = findingsIn('cluster-template-hybrid.yaml', (spec, objects) => {
    withVersion(spec);
    for (const { metadata } of objects) metadata.labels = { 'topology.cluster.x-k8s.io/owned': '' };
    objects.push({ kind: 'MachineDeployment', metadata: { name: 'other' }, spec: { clusterName: 'other' } });
  });
  expect(found).toEqual([]);
});
