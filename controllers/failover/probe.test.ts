import { once } from 'node:events';
import { createServer } from 'node:https';
import { expect, test } from '@jest/globals';
import { Authority } from '../../e2e/harness/kubernetes/authority.ts';
import { healthAfter, probe } from './probe.ts';

const BY_ADDRESS = 'https://203.0.113.200:6443';
const WRONG_NAME = 'ERR_TLS_CERT_ALTNAME_INVALID';

test.each([
  ["the kubeconfig's address", { names: ['203.0.113.200'] }, undefined],
  ["the kubeconfig's name", { names: ['api.example.com'], server: 'https://API.example.com' }, undefined],
  ['its tls-server-name', { names: ['kubernetes'], servername: 'kubernetes' }, undefined],
  ['the address that is dialled, and no other', { names: ['127.0.0.1'] }, WRONG_NAME],
  ["another cluster's authority", { names: ['203.0.113.200'], isForeign: true }, expect.stringMatching(/CERT|VERIFY/)],
  ['the right name, and is not ready', { names: ['203.0.113.200'], status: 500 }, '/readyz answers 500'],
])(
  'a server that has %s',
  async (_what, { names, server = BY_ADDRESS, servername, isForeign, status = 200 }, problem) => {
    const authority = await Authority.create();
    const identity = await (isForeign ? await Authority.create() : authority).issue('CN=kube-apiserver', names);
    const listener = createServer(identity, ({ url, headers }, response) => {
      response.writeHead(url === '/readyz' && headers.authorization === 'Bearer token' ? status : 404).end();
    });
    await once(listener.listen(0, '127.0.0.1'), 'listening');
    const tls = { ca: authority.identity.cert, servername };
    const connection = { server, tls, authorization: async () => 'Bearer token' };
    try {
      expect(await probe({ connection, host: '127.0.0.1', port: listener.address().port })).toEqual(problem);
    } finally {
      listener.close();
    }
  },
);

test.each([
  ['a start is no outage', ['refused', 'refused', undefined], { since: 2, failedAt: undefined }],
  ['an outage lasts, whatever its problem', [undefined, 'refused', 'hung'], { problem: 'hung', since: 1, failedAt: 1 }],
  [
    'a past outage counts from its end',
    [undefined, 'hung', 'hung', undefined, undefined],
    { since: 3, failedAt: 3, outages: [{ from: 1, to: 3 }] },
  ],
])('%s', (_what, problems, expected) => {
  expect(problems.reduce((health, problem, at) => healthAfter(health, problem, at), undefined)).toMatchObject(expected);
});
