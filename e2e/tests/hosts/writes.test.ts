import { expect, test } from '@jest/globals';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { HostFixture } from '../../harness/fixtures/host.ts';
import { useSandbox } from '../../harness/testing.ts';

// The API server counts requests by kind, so these tests have a sandbox of their own, and run one at a time.

const sandbox = useSandbox();

/** A vSwitch adds three writes for the address and the membership, and up to three while Robot adds the server. */
test.each([
  [20, 'without', false],
  [25, 'with', true],
])('an install that waits at every step writes its host at most %i times %s a vSwitch', async (most, _, hasVSwitch) => {
  const fixture = await HostFixture.set(sandbox, { hasVSwitch });
  await fixture.untilHostSays('Available');
  const before = await sandbox.management.writesTo(HetznerBareMetalHost);
  await fixture.provisionSlowly();

  expect((await sandbox.management.writesTo(HetznerBareMetalHost)) - before).toBeLessThanOrEqual(most);
});

test('during an install, only a change that the machine shows wakes it', async () => {
  const fixture = await HostFixture.set(sandbox);
  const reconciles = () => sandbox.operator.metric('capi_hetzner_reconcile_total', '"hetznerbaremetalmachine"');
  fixture.server.holdInstaller();
  await fixture.order();
  await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'Installing');
  const before = await reconciles();

  for (let edit = 0; edit < 10; edit++) {
    await fixture.patchHost({ description: `edit ${edit}` });
    await fixture.untilHostSays('Installing');
  }
  // Cluster API copies the machine's condition to its Machine, which wakes the machine in turn.
  expect((await reconciles()) - before).toBeLessThan(5);
  await fixture.patchHost({ maintenanceMode: true });
  await fixture.kube.untilReason(HetznerBareMetalMachine, 'worker', 'MaintenanceMode');
});
