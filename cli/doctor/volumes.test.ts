import { expect, test } from '@jest/globals';
import { Examination } from './examination.ts';
import { checkClaims } from './volumes.ts';

test.each([
  [true, 1],
  [false, 0],
])('with volumes enabled: %s, a claim with no StorageClass gives %i findings', (enabled, count) => {
  const exam = new Examination(undefined, { hetznerCluster: { spec: { cloudProvider: { volumes: { enabled } } } } });
  const claim = { metadata: { name: 'data' }, spec: { storageClassName: 'nfs' }, status: { phase: 'Pending' } };
  checkClaims(exam, { claims: [claim], storageClasses: [] });
  expect(exam.findings).toHaveLength(count);
});
