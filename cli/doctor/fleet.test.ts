import { expect, test } from '@jest/globals';
import { markQuarantined } from '../../domain/hosts/faults.ts';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { Examination } from './examination.ts';
import { checkHostStates } from './fleet.ts';

test('a quarantined host that is held says that its pool waits, and how to end that', () => {
  const status = { heldFor: 'MachineDeployment/storage', errorCount: 0 };
  const host = { kind: 'HetznerBareMetalHost', metadata: { name: 'ceph-1' }, spec: { status } };
  markQuarantined(host, new ManualClock(), 'CheckDiskFailed', 'SMART reports a failure');
  const exam = new Examination(undefined, { hosts: [host] });
  checkHostStates(exam);
  const finding = exam.findings.find(({ message }) => message.includes('MachineDeployment/storage'));
  expect(JSON.stringify(finding)).toMatch(/problem.*takes no spare.*capi.syself.com\/release/);
});
