import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { redact, secretPartsOf } from './redact.ts';

const RUNS = { seed: 213, numRuns: 300 };

const anySecret = fc.oneof(
  fc.stringMatching(/^[a-z0-9]{6}\.[a-z0-9]{16}$/),
  fc.uint8Array({ minLength: 18, maxLength: 48 }).map((bytes) =>
    Buffer.from([1, ...bytes])
      .toString('base64')
      .replace(/=+$/, ''),
  ),
  fc.stringMatching(/^[a-z]{4}[0-9]{4,8}$/),
);
const anySetting = fc.constantFrom(
  'token: %\r\n',
  '--token=%',
  '[join, %]',
  '{"content":"key\\n%\\n"}',
  '$(echo %|base64 -d)',
  "'%'",
  '<<<%',
);

test('a secret goes, however the bootstrap data wraps it and the output colours it', () => {
  const property = fc.property(anySecret, anySetting, fc.nat(7), fc.string(), (secret, setting, at, noise) => {
    const coloured = `${secret.slice(0, at)}\u001b[1;31m${secret.slice(at)}`;
    const line = redact(`refused ${secret}, (${coloured}) ${noise}`, [setting.replace('%', secret)]);
    expect(line).toMatch(/^refused \[redacted\], \(\[redacted\]\)/);
  });
  fc.assert(property, RUNS);
});

test('what kubeadm init makes up goes too, though the bootstrap data does not hold it', () => {
  const key = 'a1'.repeat(32);
  const output = `Using certificate key:\n${key}\nkubeadm join --token abcdef.0123456789abcdef --certificate-key ${key}`;
  expect(redact(output, ['#cloud-config'])).toBe(
    'Using certificate key: [redacted] kubeadm join --token [redacted] --certificate-key [redacted]',
  );
});

test('any output becomes one line of bounded length', () => {
  const property = fc.property(fc.string({ unit: 'binary', maxLength: 3000, size: 'max' }), (output) => {
    expect(redact(output, [undefined])).toMatch(/^\P{Cc}{0,1001}$/u);
  });
  fc.assert(property, { ...RUNS, numRuns: 30 });
});

test('prose and paths stay', () => {
  const text = 'kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml';
  expect(redact(`${text} failed`, [text])).toBe(`${text} failed`);
});

test("a login's password goes whatever it looks like, as written and as sent", () => {
  const url = 'https://me:sesame@example.com/ubuntu-2404-amd64.tar?sig=c2lnbmF0dXJl';
  expect(redact(url, [secretPartsOf(url)])).toBe(
    'https://me:[redacted]@example.com/ubuntu-2404-amd64.tar?sig=[redacted]',
  );
  expect(redact(`me:sesame Basic ${btoa('me:sesame')}`, ['me:sesame'])).toBe('me:[redacted] Basic [redacted]');
});
