import { expect, test } from '@jest/globals';
import { parseRegistryHosts, registryTokenFor } from './registry-login.ts';

const tiedTo = (hosts) => ({ ociRegistryToken: 'sesame', ociRegistryHosts: parseRegistryHosts(hosts) });
const LOGIN = tiedTo('registry.example.com,auth.example.com:5001,[2001:db8::1]');
const IMAGE = 'oci://registry.example.com/team/node:v1';

test.each([
  [IMAGE],
  [`${IMAGE}@sha256:00\n`],
  ['oci://Registry.Example.com:443/node'],
  ['registry.example.com/node:v1'],
  ['oci://[2001:DB8:0::1]/node'],
  [IMAGE, 'https://registry.example.com/token'],
  [IMAGE, 'https://auth.example.com:5001?service=registry'],
])('the token goes to %j %j', (...urls) => {
  expect(registryTokenFor(LOGIN, ...urls)).toBe('sesame');
});

test.each([
  [''],
  ['oci://other.example.com/registry.example.com/node'],
  ['oci://registry.example.com.example.org/node'],
  ['oci://eu.registry.example.com/node'],
  ['oci://registry.example.com:5000/node'],
  ['oci://registry.example.com:443@other.example.com/node'],
  ['oci://registry.example.com\\@other.example.com/node'],
  ['http://registry.example.com/node'],
  [`${IMAGE} oci://other.example.com/node`],
  [IMAGE, 'https://auth.example.com/token'],
  // That registry would get a pull token that the login has earned.
  ['oci://other.example.com/node', 'https://auth.example.com:5001/token'],
])('the token does not go to %j %j', (...urls) => {
  expect(registryTokenFor(LOGIN, ...urls)).toBeUndefined();
});

test.each([undefined, '\n'])('with the hosts %j, the token goes nowhere', (hosts) => {
  expect(registryTokenFor(tiedTo(hosts), IMAGE)).toBeUndefined();
});

test.each(['a.example,b.example', ' A.example, https://b.example/\r\n', 'oci://a.example:443\nb.example,'])(
  'the hosts %j are read',
  (list) => expect(parseRegistryHosts(list)).toEqual(['a.example', 'b.example']),
);

test.each(['*.example', 'a.example/team', 'me:sesame@a.example', 'http://a.example', 'a.example:99999'])(
  'the hosts %j are refused',
  (list) => expect(() => parseRegistryHosts(list)).toThrow(/^OCI_REGISTRY_HOSTS must list(?!.*sesame)/),
);
