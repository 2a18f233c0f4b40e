import { execFileSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { imageJob } from '../../hetzner/images.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { installerFor } from './installers.ts';
import { configurationFor, imageOf } from './installimage.ts';

const RUNS = { seed: 12_419, numRuns: 400 };

const SPEC = { image: { path: '/root/base.tar.zst' }, partitions: [], swraid: 0, swraidLevel: 1 };
const anyWord = fc.stringMatching(/^[a-zA-Z0-9/._+:@-]{1,8}$/);
const anySymbol = fc.constantFrom(
  ...' \t\n\r\'"`$\\;&|<>(){}[]*?~#!=ü'.split(''),
  '$HOME',
  '$(echo ran)',
  'PASSWD',
  '',
  '',
);
const anyText = fc
  .tuple(anySymbol, anyWord, anySymbol, fc.oneof(anyWord, fc.constant('')))
  .map((parts) => parts.join(''));

/** Each gives a spec with the text in one field, and the words of the line that must come of it. */
const anyField = fc.constantFrom(
  (text) => [{ partitions: [{ mount: text, fileSystem: 'xfs', size: '1G' }] }, ['PART', text, 'xfs', '1G']],
  (text) => [{ partitions: [{ mount: '/', fileSystem: 'xfs', size: text }] }, ['PART', '/', 'xfs', text]],
  (text) => [
    { logicalVolumeDefinitions: [{ vg: 'vg0', name: text, mount: '/', filesystem: 'xfs', size: '1G' }] },
    ['LV', 'vg0', text, '/', 'xfs', '1G'],
  ],
  (text) => [
    { btrfsDefinitions: [{ volume: 'btrfs.1', subvolume: text, mount: '/' }] },
    ['SUBVOL', 'btrfs.1', text, '/'],
  ],
  (text) => [{ image: { path: text } }, ['IMAGE', text]],
  (text) => [{ image: { url: 'https://example.com/a.tgz', name: text } }, ['IMAGE', `/root/images/${text}.tgz`]],
);

test("users' text is refused by its field's name, or is one word even to a bash that evaluates the line", () => {
  const accepted = fc.sample(fc.tuple(anyField, fc.oneof(anyWord, anyText)), RUNS).flatMap(([fill, text]) => {
    try {
      const lines = configurationFor(Object.assign({ ...SPEC }, fill(text)[0]), 'bm-worker')
        .trimEnd()
        .split('\n');
      const words = fill(text.trim())[1];
      expect(lines).toHaveLength(words[0] === 'IMAGE' ? 4 : 5);
      return { line: lines[3], words };
    } catch (error) {
      if (!(error instanceof Stalled && /^spec\.installImage\.\S+ must/.test(error.message))) throw error;
      return [];
    }
  });
  // Restricted and with no PATH, so that a fault in the product could run nothing here.
  const script = 'PATH=; set -r; while read -r line; do eval "printf \'<%s>\' $line"; echo; done';
  const input = accepted.map(({ line }) => `${line}\n`).join('');

  const output = execFileSync('bash', ['-c', script], { input, encoding: 'utf8' });

  expect(accepted.length).toBeGreaterThan(RUNS.numRuns / 3);
  expect(output.trimEnd().split('\n')).toEqual(accepted.map(({ words }) => `<${words.join('><')}>`));
});

test('SWRAID comes before SWRAIDLEVEL, which it is a prefix of', () => {
  expect(configurationFor({ ...SPEC, swraid: 1, swraidLevel: 10 }, 'bm-worker')).toBe(
    'SWRAID 1\nSWRAIDLEVEL 10\nHOSTNAME bm-worker\nIMAGE /root/base.tar.zst\n',
  );
});

test.each([
  ['https://example.com/a.tar.zst?key=b.tgz', '/root/images/node.tar.zst'],
  ['http://example.com/a.tar', '/root/images/node.tar'],
  ['oci://example.com/a:v1', '/root/images/node.tar.gz'],
])('%s is saved as %s', (url, file) => {
  expect(imageOf({ ...SPEC, image: { url, name: 'node' } }).file).toBe(file);
});

test.each([
  [{ image: { url: 'https://example.com/a.tgz', name: '../a' } }, 'image.name must be a file name'],
  [{ image: { path: '/root/PASSWD.tgz' } }, 'image.path must not contain PASSWD'],
  [{ image: { url: 'http://example.com/a.tgz', name: 'a-amd64-b' } }, 'image.sha256 is needed'],
  [{ image: { url: 'example.com/a.tgz', name: 'a-amd64-b', sha256: '' } }, 'image.sha256 is needed'],
  [{ imageURLCommand: 'write.sh', image: { url: ' HTTP://example.com/a.raw' } }, 'image.url has no TLS'],
  [{ imageURLCommand: 'write.sh', image: { url: 'example.com/a.raw' } }, 'image.url has no TLS'],
  [{ imageURLCommand: 'write.sh', image: { url: 'oci://a/b', sha256: '0'.repeat(64) } }, 'sha256 cannot be checked'],
])('%j is refused', (changes, cause) => {
  expect(() => installerFor({ ...SPEC, ...changes }).validate()).toThrow(cause);
});

test.each([
  [undefined, '=https'],
  ['a'.repeat(64), '=http,https'],
])('a download with the digest %s may use, and be redirected to, %s', async (sha256, protocols) => {
  const { variables } = await imageJob(undefined, { file: 'a.tgz', url: 'https://example.com/a.tgz', sha256 }, {});
  expect(variables.CURL_CONFIG).toContain(`proto = "${protocols}"`);
});
