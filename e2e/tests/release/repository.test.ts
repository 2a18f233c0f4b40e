import { cpSync, mkdirSync, readdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beforeAll, expect, jest, test } from '@jest/globals';
import { Command } from 'commander';
import { parse } from 'yaml';
import { HetznerCluster } from '../../../api/hetzner-cluster.ts';
import { addRunFlags } from '../../../cli/run-flags.ts';
import { outputOf, runToEnd } from '../../harness/command.ts';
import { CLUSTER, cluster, host, INSTALL_IMAGE, infrastructure } from '../../harness/manifests.ts';
import {
  FLAVOUR_VARIABLES,
  fillTemplate,
  objectsIn,
  RELEASE_IMAGE,
  VERSION,
  writeRelease,
} from '../../harness/release.ts';
import { Terminal } from '../../harness/terminal.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';
import { RELEASES } from '../../harness/upgrade/releases.ts';

// Its own API server, since one goes on enforcing an admission policy for a moment after it has gone.
const sandbox = useSandbox({ operator: false, spares: undefined });
const pod = parse(readFileSync('config/default/deployment.yaml', 'utf8')).spec.template;
const [manager] = pod.spec.containers;

beforeAll(() => sandbox.management.admin.kubectl(['apply', '--kustomize=config/default']));

const refusalOf = (attempt) =>
  attempt.then(
    () => '',
    (error) => error.message,
  );

test('the release is a clusterctl repository for this version and the given image', async () => {
  const folder = join(sandbox.surroundings.folder, 'out');
  const release = await writeRelease(folder);
  expect(readdirSync(release).sort()).toEqual(
    [
      'capi-hetzner-chart.tgz',
      'cluster-api-operator.yaml',
      'infrastructure-components.yaml',
      'metadata.yaml',
      ...readdirSync('config/templates'),
    ].sort(),
  );
  const [{ url }] = parse(readFileSync(join(folder, 'clusterctl.yaml'), 'utf8')).providers;
  const components = objectsIn(readFileSync(url, 'utf8'));
  const deployment = components.find(({ kind }) => kind === 'Deployment');
  expect(deployment.spec.template.spec.containers).toMatchObject([{ name: 'manager', image: RELEASE_IMAGE }]);
  expect(new Set(components.map(({ metadata }) => metadata.labels['cluster.x-k8s.io/provider']))).toEqual(
    new Set(['infrastructure-hetzner']),
  );
  await sandbox.management.admin.kubectl(['apply', '--dry-run=server', `--filename=${url}`]);

  const [major, minor] = VERSION.split('.').map(Number);
  const { releaseSeries } = parse(readFileSync(join(release, 'metadata.yaml'), 'utf8'));
  expect(releaseSeries).toContainEqual({ major, minor, contract: 'v1beta2' });
  expect(manager.image).toBe(`localhost/capi-hetzner:v${VERSION}`);
});

test('the changelog starts with this version, and no earlier release has had it', () => {
  const [newest, ...earlier] = readFileSync('CHANGELOG.md', 'utf8').match(/(?<=^## )[\d.]+/gm);
  expect(newest).toBe(VERSION);
  expect(earlier).not.toContain(VERSION);
  const notInUpgradeTest = ['3.0.0'];
  expect(earlier).toHaveLength(RELEASES.length + notInUpgradeTest.length);
});

test('an image name with no host or tag is refused before anything is written', async () => {
  const folder = join(sandbox.surroundings.folder, 'refused');
  const result = await runToEnd([process.execPath, 'tools/run.js', 'tools/release.ts', folder, 'capi-hetzner']);
  expect(result).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('needs a host and a tag') });
  expect(() => readdirSync(folder)).toThrow('ENOENT');
});

test("the API server admits the Deployment's pod at the restricted level, and no laxer one", async () => {
  const create = (spec) =>
    sandbox.management.admin.client.request({
      method: 'POST',
      url: '/api/v1/namespaces/caph-system/pods?dryRun=All',
      data: { metadata: { name: 'manager' }, spec },
    });
  await create(pod.spec);
  await expect(create({ ...pod.spec, securityContext: {} })).rejects.toThrow('violates PodSecurity "restricted');
});

test.each([
  'create secrets',
  'delete secrets',
  'delete machines.cluster.x-k8s.io',
  'patch clusters.cluster.x-k8s.io',
  'delete hetznerbaremetalhosts',
  'create pods',
  'patch leases --namespace=kube-system',
])('the operator may not %s', async (action) => {
  const user = '--as=system:serviceaccount:caph-system:caph-controller-manager';
  const answer = sandbox.management.admin.kubectl(['auth', 'can-i', user, ...action.split(' ')]);
  await expect(answer).rejects.toMatchObject({ stdout: 'no\n' });
});

test("the files that .dockerignore lets through are all that the image's build needs", async () => {
  const context = join(sandbox.surroundings.folder, 'context');
  for (const path of readFileSync('.dockerignore', 'utf8').match(/(?<=^!).+/gm)) {
    cpSync(path, join(context, path), { recursive: true });
  }
  symlinkSync(resolve('node_modules'), join(context, 'node_modules'));
  const dockerfile = readFileSync('Dockerfile', 'utf8');
  await outputOf(['env', `--chdir=${context}`, ...dockerfile.match(/(?<=^RUN )node .+/m)[0].split(' ')]);
  const bundle = join(context, dockerfile.match(/(?<=--from=build \/source\/)\S+/)[0]);
  expect(await outputOf([process.execPath, bundle, '--version'])).toBe(`${VERSION}\n`);
});

test("the Deployment's command works with what the image and the pod give it, and nothing writable", async () => {
  const account = join(sandbox.surroundings.folder, 'serviceaccount');
  const { token } = parse(readFileSync(sandbox.operatorEnv.KUBECONFIG, 'utf8')).users[0].user;
  const files = { token, namespace: 'caph-system', 'ca.crt': sandbox.management.authority.identity.cert };
  mkdirSync(account);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(account, name), content);
  const [, bundlePath] = /^COPY --from=build \S+ (\S+)$/m.exec(readFileSync('Dockerfile', 'utf8'));
  const container = [
    ['bwrap', '--die-with-parent', '--unshare-user', '--unshare-pid', '--cap-drop', 'ALL'],
    ['--uid', `${pod.spec.securityContext.runAsUser}`, '--proc', '/proc', '--dev', '/dev'],
    ...['/usr/lib', '/lib', '/lib64'].map((folder) => ['--ro-bind-try', folder, folder]),
    ['--ro-bind', realpathSync(process.execPath), '/bin/node', '--setenv', 'PATH', '/bin'],
    ['--ro-bind', resolve('dist/capi-hetzner.js'), bundlePath],
    ['--ro-bind', account, '/var/run/secrets/kubernetes.io/serviceaccount', '--remount-ro', '/'],
  ].flat();
  const { hostname, port } = new URL(sandbox.management.url);
  await sandbox.launchOperator({
    program: [...container, ...manager.command.filter((word) => word !== 'run')],
    // The sandbox chooses where it listens.
    flags: manager.args.filter((flag) => !flag.includes('-bind-address')),
    env: { KUBECONFIG: undefined, KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port },
  });

  const { kube } = await sandbox.addTenant();
  await kube.apply(cluster());
  await kube.untilReady(HetznerCluster, CLUSTER);
  expect(await kube.in('caph-system').kubectl(['get', 'leases', '-o=name'])).toContain('hetzner.cluster.x-k8s.io');
});

test("the manual's way to mount programs gives a pod that the namespace admits", async () => {
  const { admin } = sandbox.management;
  jest.spyOn(console, 'log').mockImplementation(() => {});
  const terminal = new Terminal(join(sandbox.surroundings.folder, 'home')).use(sandbox.management);
  await terminal.type('mkdir programs; echo true > programs/check.sh');

  expect(await terminal.follow('how-to/configure-the-operator', 'Mount your own programs')).not.toContain(
    'PodSecurity',
  );
  const deployment = JSON.parse(await admin.in('caph-system').kubectl(['get', 'deployments', '--output=json']))
    .items[0];
  expect(deployment.spec.template.spec.containers).toMatchObject([{ volumeMounts: [{ mountPath: '/shared' }] }]);
});

const clusterSpec = cluster()[0].spec;

test.each([
  ['HCloudMachineTemplate', { type: 'cx23', imageName: 'ubuntu-24.04' }, { type: 'cx33' }],
  ['HetznerBareMetalMachineTemplate', { installImage: INSTALL_IMAGE }, { skipCheckDisk: true }],
  ['HetznerClusterTemplate', clusterSpec, { controlPlaneRegions: ['hel1'] }],
])("a %s's spec changes only in a dry run of the topology controller", async (kind, spec, change) => {
  const { kube } = await sandbox.addTenant();
  await kube.apply(infrastructure(kind, 'template', { template: { spec } }));
  const patch = (data, dryRun) =>
    refusalOf(
      kube.client.request({
        method: 'PATCH',
        url: `/apis/${HetznerCluster.apiVersion}/namespaces/${kube.namespace}/${kind.toLowerCase()}s/template`,
        headers: { 'Content-Type': 'application/merge-patch+json' },
        params: { dryRun },
        data,
      }),
    );
  const changed = { spec: { template: { spec: change } } };
  const annotated = { ...changed, metadata: { annotations: { 'topology.cluster.x-k8s.io/dry-run': '' } } };

  expect(await until('the policy', () => patch(changed, 'All'))).toContain('spec.template.spec is immutable');
  expect(await patch(changed)).toContain('is immutable');
  expect(await patch(annotated)).toContain('is immutable');
  expect(await patch(annotated, 'All')).toBe('');
  expect(await patch({ spec: { template: { metadata: { labels: { pool: 'a' } } } } })).toBe('');
});

test('a second host for one server is refused, and the first is named', async () => {
  const tenant = await sandbox.addTenant();
  const [server, other] = [tenant.listServer(), tenant.listServer()];
  await tenant.kube.apply(host(server), host(other), host(server, { description: 'changed' }));
  const twin = JSON.stringify({ ...host(server), metadata: { name: 'twin' } });
  const create = () => refusalOf(tenant.kube.kubectl(['create', '--dry-run=server', '--filename=-'], twin));
  expect(await until('the policy', create)).toContain(
    `host host-${server.number} already stands for server ${server.number}`,
  );
});

test('every alert rule names metrics that the operator serves', async () => {
  const operator = await sandbox.launchOperator({ flags: ['--namespace=none'] });
  await until('the controllers', () => operator.output.includes('Started'));
  const served = (await (await fetch(operator.metricsUrl)).text()).match(/(?<=^# TYPE )\S+/gm);
  const { rules } = parse(readFileSync('config/monitoring/alerts.yaml', 'utf8')).spec.groups[0];
  for (const { expr } of rules) expect(served).toEqual(expect.arrayContaining(expr.match(/capi_hetzner_\w+/g)));
});

const VARIABLES = { ...FLAVOUR_VARIABLES, CLUSTER_NAME: '2024', HCLOUD_SSH_KEY: 'me: #1' };

const generated = (file, variables = VARIABLES) => fillTemplate(file, variables);

const FULL_TEMPLATES = readdirSync('config/templates').filter((file) => !file.includes('topology'));

const KUBEADM_TEMPLATES = FULL_TEMPLATES.filter((file) => !file.includes('talos'));

const FLAVOUR_TEMPLATES = KUBEADM_TEMPLATES.filter((file) => !file.includes('clusterclass'));

test.each(FULL_TEMPLATES)('%s fits our CRDs', async (file) => {
  const { kube } = await sandbox.addTenant();
  const objects = generated(file);
  const ours = objects.filter(({ apiVersion }) => apiVersion === HetznerCluster.apiVersion);
  // Some rules hold only for the copies of a template.
  const copies = ours
    .filter(({ kind }) => kind.endsWith('Template'))
    .map(({ kind, metadata, spec }) => infrastructure(kind.replace('Template', ''), metadata.name, spec.template.spec));
  await expect(kube.apply(ours, copies)).resolves.toBeUndefined();
});

test.each(FLAVOUR_TEMPLATES)('%s turns volumes on only with a Cloud token, which their deletion needs', (file) => {
  const { spec } = generated(file).find(({ kind }) => kind === 'HetznerCluster');
  expect(spec.cloudProvider.volumes?.enabled ?? false).toBe('hcloudToken' in spec.hetznerSecretRef.key);
});

test.each(KUBEADM_TEMPLATES)('%s gives each kubelet its address and a serving certificate', (file) => {
  const specs = generated(file).map(({ spec }) => spec.template?.spec ?? spec);
  const configs = specs.map((spec) => spec.kubeadmConfigSpec ?? spec).filter((spec) => spec.joinConfiguration);
  expect(configs.length).toBeGreaterThan(1);
  for (const { initConfiguration, joinConfiguration, files } of configs) {
    for (const { nodeRegistration, patches } of [initConfiguration ?? [], joinConfiguration].flat()) {
      expect(nodeRegistration.kubeletExtraArgs.map(({ name }) => name)).toContain('node-ip');
      expect(files).toContainEqual(
        expect.objectContaining({
          path: `${patches.directory}/kubeletconfiguration+merge.yaml`,
          content: expect.stringContaining('serverTLSBootstrap: true\nresolvConf: /etc/kubernetes/resolv.conf\n'),
        }),
      );
    }
    // cloud-init renders the user data with Jinja.
    expect(files.map(({ content }) => content).join()).not.toMatch(/\{[{%#]/);
  }
});

test.each(KUBEADM_TEMPLATES)('%s waits for the load balancer, and renews certificates in time', (file) => {
  const { spec } = generated(file).find(({ kind }) => kind.startsWith('KubeadmControlPlane'));
  expect(spec.template?.spec ?? spec).toMatchObject({
    rollout: { before: { certificatesExpiryDays: 60 } },
    kubeadmConfigSpec: { initConfiguration: { timeouts: { kubernetesAPICallSeconds: 300 } } },
  });
});

test.each(FULL_TEMPLATES)("%s gives up on a node that never joins, after the operator's own deadlines", (file) => {
  const { rebootTimeout, installTimeout } = addRunFlags(new Command()).opts();
  // Two boots of three tries each; the download, the install and cloud-init.
  const slowestInstallMs = 6 * rebootTimeout + 3 * installTimeout;
  const healthChecks = generated(file).flatMap(({ kind, spec }) => {
    if (kind !== 'ClusterClass') return kind === 'MachineHealthCheck' ? [spec] : [];
    return [spec.controlPlane, ...spec.workers.machineDeployments].map(({ healthCheck }) => healthCheck);
  });
  expect(healthChecks.length).toBeGreaterThan(1);
  for (const { checks, remediation } of healthChecks) {
    const deadlineMs = checks.nodeStartupTimeoutSeconds * 1000;
    const isCloud = remediation.templateRef.kind === 'HCloudRemediationTemplate';
    expect(deadlineMs).toBeGreaterThan(isCloud ? 2 * rebootTimeout : slowestInstallMs);
    expect(deadlineMs < slowestInstallMs).toBe(isCloud);
  }
});

const CLASSES = FULL_TEMPLATES.filter((file) => file.includes('clusterclass'));

test.each(CLASSES)("%s holds none of clusterctl's variables, so kubectl can apply it as it is", (file) => {
  expect(readFileSync(`config/templates/${file}`, 'utf8')).not.toMatch(/\$[{$]/);
});

test.each(FLAVOUR_TEMPLATES)('%s names no other source once it is given mirrors', (file) => {
  const mirrors = {
    ...(!file.includes('flatcar') && { UBUNTU_MIRROR: 'http://mirror.example/ubuntu' }),
    KUBERNETES_BINARY_MIRROR: 'https://mirror.example/release',
    KUBERNETES_IMAGE_REPOSITORY: 'mirror.example:5000/images',
  };
  const text = JSON.stringify(generated(file, { ...VARIABLES, ...mirrors }));
  for (const mirror of Object.values(mirrors)) expect(text).toContain(mirror);
  expect(text).not.toMatch(/https?:\/\/(?!mirror\.example)\w|registry\.k8s/);
});
