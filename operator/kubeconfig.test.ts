import { expect, test } from '@jest/globals';
import { stringify } from 'yaml';
import { KubeconfigError, loadOwnKubeconfig, parseWorkloadKubeconfig } from './kubeconfig.ts';

const SERVER = 'https://127.0.0.1:6443';

function kubeconfig(user: object = { token: 'sesame' }, cluster: object = {}) {
  return stringify({
    'current-context': 'demo',
    clusters: [{ name: 'demo', cluster: { server: SERVER, ...cluster } }],
    users: [{ name: 'admin', user }],
    contexts: [{ name: 'demo', context: { cluster: 'demo', user: 'admin' } }],
  });
}

test.each([
  ['as written', kubeconfig()],
  ['with CRLF and a byte order mark', `\uFEFF${kubeconfig().replaceAll('\n', '\r\n')}`],
  ['with the null exec that some tools write', kubeconfig({ token: 'sesame', exec: null })],
])('a workload kubeconfig %s is read', async (_form, text) => {
  const { server, tls, authorization } = await parseWorkloadKubeconfig(text);
  expect([server, tls.rejectUnauthorized, await authorization()]).toEqual([SERVER, true, 'Bearer sesame']);
});

test.each([
  ['exec', kubeconfig({ exec: { command: 'no-such-program' } })],
  ['auth-provider', kubeconfig({ 'auth-provider': { name: 'gcp', config: { 'cmd-path': 'no-such-program' } } })],
  ['token-file', kubeconfig({ 'token-file': 'no-such-file' })],
  ['tokenFile', kubeconfig({ tokenFile: 'no-such-file' })],
  ['client-certificate', kubeconfig({ 'client-certificate': 'no-such-file' })],
  ['client-key', kubeconfig({ 'client-key': 'no-such-file' })],
  ['certificate-authority', kubeconfig(undefined, { 'certificate-authority': 'no-such-file' })],
  ['exec', kubeconfig().replace('token: sesame', '<<: {"\\x65xec": {command: no-such-program}}')],
  ['proxy-url', kubeconfig(undefined, { 'proxy-url': 'http://127.0.0.1:3128' })],
  ['https', kubeconfig(undefined, { server: 'http://127.0.0.1:6443' })],
  ['client certificate', kubeconfig({ 'client-certificate-data': 'c2VzYW1l', 'client-key-data': 'c2VzYW1l' })],
  ['line 3', kubeconfig().replace('  - name', '\t- name')],
  ['current-context', kubeconfig().replace('current-context: demo', '')],
])('a workload kubeconfig is refused over %s, by name', async (field, text) => {
  const refusal = await parseWorkloadKubeconfig(text).catch((error) => error);
  expect(refusal).toBeInstanceOf(KubeconfigError);
  expect(refusal.message).toContain(field);
});

test.each(['token: [sesame', 'sesame', 'clusters: sesame', 'null'])(
  'the refusal of %j does not quote it',
  async (text) => {
    const refusal = await parseWorkloadKubeconfig(text).catch((error) => error);
    expect(refusal).toBeInstanceOf(KubeconfigError);
    expect(refusal.message).not.toContain('sesame');
  },
);

test('a missing kubeconfig of our own is named, with the remedy', async () => {
  await expect(loadOwnKubeconfig('no-such-file')).rejects.toThrow(/no-such-file.*--kubeconfig/);
});
