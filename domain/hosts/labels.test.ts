import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { asLabelValue, memoryAsSold, writeHostLabels } from './labels.ts';

test.each([16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1152, 2048])(
  '%d GB count as that, with up to 4 %% of them kept back',
  (sold) => {
    const readings = [1, 0.98, 0.96].map((share) => Math.floor((sold * 1024 * share) / 1000));
    // Past a terabyte, only the kernel's own share is told from a missing module.
    expect(readings.slice(0, sold > 1152 ? 2 : 3).map(memoryAsSold)).toEqual(Array(sold > 1152 ? 2 : 3).fill(sold));
  },
);

test('any product name gives a valid label value', () => {
  expect(asLabelValue('Dell PowerEdge™ R6515 DX181')).toBe('Dell-PowerEdge-R6515-DX181');
  const isValid = (text) => /^([a-z0-9]([\w.-]{0,61}[a-z0-9])?)?$/i.test(asLabelValue(text));
  fc.assert(fc.property(fc.string({ unit: 'binary', maxLength: 200 }), isValid), { seed: 12 });
});

test("a reading of CAPH's gives what it knows, and what is unknown keeps its label", () => {
  const storage = [{ wwn: 'eui.01' }, { wwn: 'nvme.144d-53' }, { wwn: '0x5000c5', rota: true }, { wwn: '0x5001' }];
  const hardwareDetails = { ramGB: 257, cpu: { arch: 'aarch64', threads: 80 }, storage };
  const labels = { pool: 'a', 'hetzner.cluster.x-k8s.io/product': 'RX220' };
  const host = { metadata: { labels }, spec: { status: { hardwareDetails } } };
  writeHostLabels(host, undefined);
  expect(Object.entries(host.metadata.labels).map(([key, value]) => `${key.split('/').at(-1)}=${value}`)).toEqual([
    'pool=a',
    'product=RX220',
    'arch=arm64',
    'threads=80',
    'memory-gb=256',
    'nvme-disks=2',
    'ssd-disks=1',
    'hdd-disks=1',
  ]);
});
