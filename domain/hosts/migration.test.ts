import { readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { CLUSTER_NAME_LABEL } from '../../api/names.ts';
import { diskStateOf, lifecycleStateOf } from './lifecycle.ts';
import { migrate } from './migration.ts';

const [HINTED, OTHER] = ['0x5000c50000000001', '0x5000c50000000002'];
const HOST = { metadata: { labels: { [CLUSTER_NAME_LABEL]: 'demo' } }, spec: { rootDeviceHints: { wwn: HINTED } } };
const BY_CAPH = { isClean: false, installedDisks: [HINTED], servedCluster: 'demo' };
const INSTALLED = { installedDisks: [OTHER], hostKeys: ['key'] };
const QUARANTINED = { errorType: 'permanent error', errorMessage: 'a disk has failed' };

test.each([
  [
    "CAPH's node",
    { provisioningState: 'provisioned', conditions: [], v1beta2: {} },
    { ...BY_CAPH, conditions: undefined, v1beta2: undefined },
  ],
  ["CAPH's install", { provisioningState: 'provisioning' }, { ...BY_CAPH, provisioningState: 'image-installing' }],
  ["CAPH's release", { provisioningState: 'deprovisioning' }, BY_CAPH],
  ["CAPH's deletion", { provisioningState: 'deleting' }, { provisioningState: undefined }],
  [
    "CAPH's reboot",
    { provisioningState: 'registering', rebootTriggeredAt: '2026-01-01T00:00:00Z' },
    { rebootTriggeredAt: undefined },
  ],
  [
    "a machine's error on a free host",
    { errorType: 'fatal error', errorMessage: 'x' },
    { errorType: undefined, errorMessage: undefined },
  ],
  [
    'a node with no cluster or volumes',
    { ...INSTALLED, provisioningState: 'provisioned', isClean: false },
    { servedCluster: 'demo', systemVolumes: [] },
  ],
  [
    'a node that was kept after a restore',
    { ...INSTALLED, provisioningState: 'provisioned', isClean: false, systemVolumes: [], servedCluster: 'other' },
    { servedCluster: 'demo' },
  ],
  ['a held host', { ...INSTALLED, heldFor: 'MachineDeployment/storage' }, { servedCluster: 'demo' }],
  ['a host that a new machine has claimed', { ...INSTALLED, provisioningState: 'registering' }, { servedCluster: '' }],
])('%s is migrated, once', (_what, stored, changes) => {
  const migrated = migrate(stored, HOST);
  expect(migrated).toEqual({ ...stored, ...changes });
  expect(migrate(migrated, HOST)).toBe(migrated);
});

test.each([
  [QUARANTINED],
  [{ provisioningState: 'registering', rebootMethod: 'sw', rebootTriggeredAt: '2026-01-01T00:00:00Z' }],
  [{ provisioningState: 'deprovisioning', isClean: true }],
  [{ ...INSTALLED, servedCluster: 'other' }],
  [{ ...INSTALLED, provisioningState: 'provisioned', isClean: false, servedCluster: 'demo', systemVolumes: ['uuid'] }],
])('the present form is left alone: %j', (stored) => {
  expect(migrate(stored, HOST)).toBe(stored);
});

test.each(['7e99761', '7c8f2e1'])('the hosts of release %s keep all that they had, and their states', (commit) => {
  const { objects } = JSON.parse(readFileSync(`e2e/harness/upgrade/releases/${commit}.json`, 'utf8'));
  const hosts = objects.filter(({ kind, spec }) => kind === 'HetznerBareMetalHost' && spec.status);
  expect(hosts.length).toBeGreaterThan(10);
  for (const host of hosts) {
    const stored = host.spec.status;
    const migrated = migrate(stored, host);
    expect(migrated).toMatchObject(stored);
    expect(lifecycleStateOf(migrated)).toBe(stored.provisioningState ?? 'free');
    expect(diskStateOf(migrated)).toBe(stored.isClean === false ? 'dirty' : 'clean');
    expect(migrated.servedCluster !== undefined).toBe(stored.installedDisks !== undefined);
  }
});
