import 'reflect-metadata';
import { webcrypto } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { AsnConvert, OctetString } from '@peculiar/asn1-schema';
import { Extension, Extensions } from '@peculiar/asn1-x509';
import * as x509 from '@peculiar/x509';
import fc from 'fast-check';
import ipaddr from 'ipaddr.js';
import { Clock } from '../../time/clock.ts';
import { decide, rangesOf } from './policy.ts';
import { parseRequest } from './request.ts';
import { KUBELET_SERVING, SigningRequest } from './signing-request.ts';

const SEED = { seed: 20_250, numRuns: 150 };
const SUBJECT = 'O=system:nodes, CN=system:node:probe-1';
const P256 = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const rsa = (modulusLength) => ({
  name: 'RSASSA-PKCS1-v1_5',
  hash: 'SHA-256',
  modulusLength,
  publicExponent: new Uint8Array([1, 0, 1]),
});

const der = (tag, ...parts) => {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = body;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
};
const dns = (name) => der(0x82, name);
const ip = (address) => der(0x87, ipaddr.parse(address).toByteArray());
const OWN = [dns('probe-1'), ip('192.0.2.10')];

/** An extension request with these bytes as its alternative names. */
function asking(value, extnID = '2.5.29.17') {
  const extension = new Extension({ extnID, extnValue: new OctetString(new Uint8Array(value)) });
  return new x509.Attribute('1.2.840.113549.1.9.14', [AsnConvert.serialize(new Extensions([extension]))]);
}
const names = (...entries) => asking(der(0x30, ...entries));

async function requestBytes({ subject = SUBJECT, algorithm = P256, attributes = [names(...OWN)] } = {}) {
  const keys = await webcrypto.subtle.generateKey(algorithm, false, ['sign', 'verify']);
  const options = { name: subject, keys, signingAlgorithm: algorithm, attributes };
  return Buffer.from((await x509.Pkcs10CertificateRequestGenerator.create(options)).rawData);
}

const pem = (bytes) =>
  `-----BEGIN CERTIFICATE REQUEST-----\n${bytes.toString('base64')}\n-----END CERTIFICATE REQUEST-----\n`;
const parse = (text) => parseRequest(Buffer.from(text).toString('base64'));

/** The decision for the node probe-1 at 192.0.2.10. */
function judge(text, address = '192.0.2.10') {
  const spec = {
    signerName: KUBELET_SERVING,
    username: 'system:node:probe-1',
    groups: ['system:nodes'],
    usages: ['digital signature', 'server auth'],
  };
  const facts = { machine: 'a machine', trusted: rangesOf('Robot', address), reserved: [], reservedNames: [] };
  return decide({ spec, request: parse(text), facts, isFresh: true });
}

const REAL = '../shared/data/csr/kubelet-1.34.csr';
(existsSync(REAL) ? test : test.skip)(`a real kubelet's request (${REAL}) is approved for its address alone`, () => {
  const text = readFileSync(REAL, 'utf8');
  expect(judge(text)).toMatchObject({
    outcome: 'approve',
    items: [{ value: 'probe-1' }, { value: '192.0.2.10' }],
  });
  expect(judge(text, '192.0.2.11')).toMatchObject({ outcome: 'deny' });
});

test.each([
  ['P-256', P256],
  ['P-384', { ...P256, namedCurve: 'P-384', hash: 'SHA-384' }],
  ['P-521', { ...P256, namedCurve: 'P-521', hash: 'SHA-512' }],
  ['Ed25519', { name: 'Ed25519' }],
  ['RSA 2048', rsa(2048)],
  ['RSA 2048, with SHA-384', { ...rsa(2048), hash: 'SHA-384' }],
  ['RSA 2048, with SHA-512', { ...rsa(2048), hash: 'SHA-512' }],
])('a %s key is approved', async (_name, algorithm) => {
  expect(judge(pem(await requestBytes({ algorithm })))).toMatchObject({ outcome: 'approve' });
});

test('CRLF and surrounding blank lines change nothing', async () => {
  const text = pem(await requestBytes());
  expect(parse(`\r\n${text.replaceAll('\n', '\r\n')}\r\n`)).toEqual(parse(text));
});

const OTHER_NAME = der(0xa0, der(0x06, [0x2a, 3, 4]), der(0xa0, der(0x0c, 'admin')));

test.each([
  ['a 1024-bit RSA key', { algorithm: rsa(1024) }, 'the key (rsa 1024) is too weak'],
  ['SHA-1', { algorithm: { ...P256, hash: 'SHA-1' } }, "the signature's algorithm is not allowed"],
  ["another node's subject", { subject: 'O=system:nodes, CN=system:node:b' }, 'the subject must be'],
  ['a second common name', { subject: `${SUBJECT}, CN=system:node:b` }, 'the subject must be'],
  ['a second organisation', { subject: `O=system:masters, ${SUBJECT}` }, 'the subject must be'],
  ['no name', { attributes: [] }, 'no name or address'],
  ['65 names', { attributes: [names(...Array(65).fill(OWN[0]))] }, 'more than 64'],
  ['a wildcard', { attributes: [names(...OWN, dns('*.probe-1'))] }, 'DNS *.probe-1'],
  ['a name that goes on after a NUL', { attributes: [names(dns('probe-1\0.example'))] }, 'DNS probe-1?.example'],
  ['an e-mail address', { attributes: [names(...OWN, der(0x81, 'a@example.com'))] }, 'rfc822Name a@example.com'],
  ['a URI', { attributes: [names(...OWN, der(0x86, 'spiffe://a'))] }, 'uniformResourceIdentifier spiffe://a'],
  ['an otherName of an unknown type', { attributes: [names(...OWN, OTHER_NAME)] }, 'otherName'],
  ['an address with a mask', { attributes: [names(der(0x87, [192, 0, 2, 10, 255, 0, 0, 0]))] }, '192.0.2.10/8'],
  ['a second extension request', { attributes: [names(...OWN), names(ip('192.0.2.11'))] }, 'IP 192.0.2.11'],
  ['bytes after the names', { attributes: [asking([...der(0x30, ...OWN), ...dns('b')])] }, 'cannot be read'],
  ['the rights of a CA', { attributes: [names(...OWN), asking([48, 3, 1, 1, 255], '2.5.29.19')] }, '2.5.29.19'],
])('a request with %s is denied', async (_title, options, reason) => {
  const decision = judge(pem(await requestBytes(options)));
  expect(decision).toMatchObject({ outcome: 'deny', message: expect.stringContaining(reason) });
});

test('a second PEM block is refused, since the signer might read the other one', async () => {
  const text = pem(await requestBytes());
  expect(parse(text + text)).toEqual({ problem: expect.stringContaining('exactly one PEM block') });
});

test('a request past the size limit is refused, and the cache does not keep it', async () => {
  const request = Buffer.from(pem(await requestBytes()).padEnd(1_000_000, '\n')).toString('base64');
  const { spec, metadata } = SigningRequest.caching.trim(
    {
      metadata: { annotations: { a: request } },
      spec: { request },
    },
    new Clock(),
  );

  expect(JSON.stringify([spec, metadata]).length).toBeLessThan(12_000);
  for (const text of [request, spec.request]) {
    expect(parseRequest(text)).toEqual({ problem: 'it is larger than 8192 bytes' });
  }
});

test('every name and address is read back, in one spelling', async () => {
  const entry = fc.oneof(
    fc.domain().map((value) => ({ bytes: dns(value), read: { type: 'DNS', value } })),
    fc
      .oneof(
        fc.ipV4(),
        fc.ipV6(),
        fc.ipV4().map((address) => `::ffff:${address}`),
      )
      .map((address) => ({ bytes: ip(address), read: { type: 'IP', value: ipaddr.process(address).toString() } })),
  );
  const property = fc.asyncProperty(fc.array(entry, { minLength: 1, maxLength: 8 }), async (entries) => {
    const request = parse(pem(await requestBytes({ attributes: [names(...entries.map(({ bytes }) => bytes))] })));
    expect(request).toMatchObject({ names: entries.map(({ read }) => read), signature: 'valid' });
  });
  await fc.assert(property, SEED);
});

test('a request that was changed after signing is never approved for anything else', async () => {
  const original = await requestBytes();
  const signed = parse(pem(original));
  const property = fc.property(fc.nat(original.length - 1), fc.integer({ min: 1, max: 255 }), (at, flip) => {
    const text = pem(Buffer.from(original.map((byte, index) => (index === at ? byte ^ flip : byte))));
    // The signature does not cover its own wrapping.
    const isApproved = judge(text).outcome === 'approve';
    return !isApproved || JSON.stringify(parse(text)) === JSON.stringify(signed);
  });
  fc.assert(property, { ...SEED, numRuns: 400 });
});

test('arbitrary bytes give a problem, never an exception', () => {
  const property = fc.property(fc.uint8Array({ maxLength: 600 }), (bytes) => {
    for (const text of [bytes, pem(Buffer.from(bytes)), pem(der(0x30, bytes))]) {
      expect(parse(text)).toHaveProperty('problem');
    }
  });
  fc.assert(property, SEED);
});

test('a signed request with arbitrary bytes among its names is never approved', async () => {
  const property = fc.asyncProperty(fc.nat(255), fc.uint8Array({ maxLength: 20 }), async (tag, bytes) => {
    const text = pem(await requestBytes({ attributes: [names(...OWN, der(tag, bytes))] }));
    expect(judge(text).outcome).toBe('deny');
  });
  await fc.assert(property, SEED);
});
