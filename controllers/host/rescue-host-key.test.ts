import { expect, test } from '@jest/globals';
import { fingerprintsIn } from './rescue-host-key.ts';

const DIGEST = '/Ab+0123456789abcdefghijklmnopqrstuvwxyzAB+';

test.each([
  `SHA256:${DIGEST}`,
  ` sha256: ${DIGEST}=\r\n`,
  DIGEST,
  `"SHA256:${DIGEST}"`,
  `ED25519 key fingerprint is SHA256:${DIGEST}.`,
  `256 SHA256:${DIGEST} root@rescue (ED25519)`,
])('%j names the fingerprint', (value) => {
  expect(fingerprintsIn(value)).toEqual([DIGEST]);
});

test.each([`SHA256:${DIGEST.slice(1)}`, `SHA256:${DIGEST}x`, 'SHA256:'])('%j names no whole fingerprint', (value) => {
  expect(fingerprintsIn(value)).toEqual([]);
});

test.each(['', 'true', 'yes', 'false'])('%j does not set out to name one', (value) => {
  expect(fingerprintsIn(value)).toBeUndefined();
});
