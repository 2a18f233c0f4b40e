import { overriddenFields } from './spec.ts';

test('a disk layout that an image command never gets is named', () => {
  const installImage = { image: { url: 'oci://example.com/node' }, imageURLCommand: 'write.sh', partitions: [] };
  const partitions = [{ mount: '/', fileSystem: 'ext4', size: 'all' }];
  expect(overriddenFields({ installImage })).toEqual([]);
  expect(overriddenFields({ installImage: { ...installImage, partitions } })).toEqual([
    expect.stringContaining('spec.installImage.partitions have no effect'),
  ]);
});
