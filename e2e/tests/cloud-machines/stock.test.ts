import { expect } from '@jest/globals';
import { HCloudMachine } from '../../../api/hcloud-machine.ts';
import { bodyOf, failure } from '../../harness/cloud/replies.ts';
import { tenantWithCluster } from '../../harness/fixtures/cluster.ts';
import { cloudMachine } from '../../harness/manifests.ts';
import { useSandbox } from '../../harness/testing.ts';
import { until } from '../../harness/until.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });
const CREATE = /^POST \/servers$/;

test.concurrent('a sold-out type is tried again after a pause, and a fallback type serves at once', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  cloud.serverTypes.setAvailable('cx23', false);
  await kube.apply(cloudMachine('a'));
  await until('a second try', () => cloud.requests(CREATE).length > 1);
  await kube.untilReason(HCloudMachine, 'a', 'ServerTypeUnavailable');
  const [first, second] = cloud.requests(CREATE);
  expect((second?.at ?? 0) - (first?.at ?? 0)).toBeGreaterThanOrEqual(5000);

  // Sold out since the types were listed.
  cloud.serverTypes.setAvailable('cx33', false);
  await kube.patch(HCloudMachine, 'a', { spec: { fallbackTypes: ['cx33', 'cax11'] } });
  await kube.untilReady(HCloudMachine, 'a');
  expect(cloud.servers.list).toMatchObject([{ server_type: { name: 'cax11' }, image: { architecture: 'arm' } }]);
});

test.concurrent('machines learn of a sell-out from one request, and pass over an unknown fallback', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  const refused = [];
  // The listing still says that it is in stock.
  cloud.intercept((request, proceed) => {
    if (!CREATE.test(`${request.method} ${request.path}`) || bodyOf(request).server_type !== 'cx23') return proceed();
    refused.push(Date.now());
    return failure(412, 'resource_unavailable', 'sold out');
  });
  const names = ['a', 'b', 'c', 'd'];
  await kube.apply(...names.map((name) => cloudMachine(name, { fallbackTypes: ['cx0', 'cx33'] })));
  expect((await kube.untilEvent('ServerTypeNotFound', 'a')).message).toContain('"cx0"');
  for (const name of names) expect((await kube.untilReady(HCloudMachine, name)).status.serverType).toBe('cx33');
  // One for each --sync-period, should the machines be slow to arrive.
  expect(refused.filter((at, index) => index === 0 || at - refused[index - 1] >= 2000)).toEqual(refused);
});

test.concurrent('a fallback whose architecture lacks the image stops no machine', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox);
  const imageName = String(cloud.images.add({}).id);
  await kube.apply(cloudMachine('a', { imageName, fallbackTypes: ['cax11'] }));
  await kube.apply(cloudMachine('b', { imageName, type: 'cax11', fallbackTypes: ['cx23'] }));
  await kube.untilReady(HCloudMachine, 'a');
  await kube.untilReason(HCloudMachine, 'b', 'ImageNotFound');
});

test.concurrent('requirements get the cheapest type, in a fallback location only with no failure domain, and only once', async () => {
  const { kube, cloud } = await tenantWithCluster(sandbox, { controlPlaneRegions: ['fsn1'] });
  const spec = { type: undefined, typeRequirements: { minCores: 4 }, fallbackLocations: ['nbg1', 'hel1'] };
  cloud.serverTypes.setAvailable('cx33', false, 'fsn1');
  cloud.interceptOnce(CREATE, async (_request, proceed) => {
    await proceed();
    cloud.serverTypes.setAvailable('cx33', false, 'nbg1');
    return { status: 0 };
  });
  await kube.apply(cloudMachine('free', spec));
  const free = await kube.untilReady(HCloudMachine, 'free');
  expect(free.status).toMatchObject({ serverType: 'cx33', region: 'nbg1', monthlyPrice: '5.00' });
  await kube.apply(cloudMachine('bound', spec, { failureDomain: 'fsn1' }));
  const bound = await kube.untilReady(HCloudMachine, 'bound');
  expect(bound.status).toMatchObject({ serverType: 'cpx32', region: 'fsn1', monthlyPrice: '11.00' });
  expect(cloud.servers.list).toHaveLength(2);

  for (const [fields, words] of [
    [{ type: 'cx23' }, 'set exactly one of type and typeRequirements'],
    [{ typeRequirements: undefined }, 'set exactly one of type and typeRequirements'],
    [{ fallbackTypes: ['cx23'] }, 'fallbackTypes'],
    [{ fallbackLocations: ['paris'] }, 'fallbackLocations'],
  ])
    await expect(kube.apply(cloudMachine('bad', { ...spec, ...fields }))).rejects.toThrow(words);
});
