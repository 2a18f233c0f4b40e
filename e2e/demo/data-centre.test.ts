import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { REINSPECT_ANNOTATION } from '../../api/names.ts';
import { runToEnd } from '../sandbox/command.ts';
import { cluster, wwnOf } from '../sandbox/manifests.ts';
import { useSandbox } from '../sandbox/testing.ts';
import { openDataCentre } from './data-centre.ts';

const sandbox = useSandbox({ operator: { flags: ['--sync-period=2s'] } });

test('what a user does with data-centre reaches the operator', async () => {
  const tenant = await sandbox.addTenant();
  const { kube } = tenant;
  await kube.apply(cluster());
  const program = `${await openDataCentre(sandbox, tenant)}/data-centre`;
  const run = (...words) => runToEnd([program, ...words], process.env);
  const reinspect = async () => {
    await kube.annotate(HetznerBareMetalHost, name, REINSPECT_ANNOTATION);
    await kube.until(HetznerBareMetalHost, name, ({ metadata }) => !metadata.annotations);
  };

  const [name] = /host-\d+/.exec((await run('add-server')).stdout);
  const [{ listing }] = tenant.servers;
  await reinspect();
  const [mac] = /\S+(?=\n)/.exec((await run('swap-nic', name)).stdout);
  const [wwn] = /0x\w+/.exec((await run('swap-disk', `${listing.number}`, wwnOf(listing, 1))).stdout);
  await run('switch-off', name);
  await reinspect();
  expect((await kube.untilEvent('HardwareDetailsChanged')).message).toMatch(new RegExp(`${mac}.*${wwn}`));
  expect(tenant.servers[0].history).toContain('reset power');

  await run('cancel', name);
  await kube.untilEvent('ServerCancelled');
  await run('fail-disk', name, wwnOf(listing));
  expect((await run('list')).stdout).toContain(`${wwnOf(listing)} (failing)`);
  await kube.apply(tenant.bareMetalMachine('worker'));
  await kube.untilReason(HetznerBareMetalHost, name, 'CheckDiskFailed');

  expect(await run('fail-disk', name, '0xdead')).toMatchObject({ exitCode: 1, stdout: expect.stringContaining(wwn) });
  expect(await run('--help')).toMatchObject({ exitCode: 0, stdout: expect.stringContaining('swap-nic <server>') });
});
