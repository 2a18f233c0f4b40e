import { spawnSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import { outputOf } from '../../harness/command.ts';

// node-firewall.sh with the real nft, in network namespaces that have no way out.

const METADATA = '192.0.2.254';
const PROBES = {
  'anyone to SSH': 'outside 203.0.113.1 203.0.113.10 22',
  'anyone to SSH over IPv6': 'outside 2001:db8::1 2001:db8::10 22',
  'anyone to the web': 'outside 203.0.113.1 203.0.113.10 80',
  'anyone to the kubelet': 'outside 203.0.113.1 203.0.113.10 10250',
  'anyone to the kubelet over IPv6': 'outside 2001:db8::1 2001:db8::10 10250',
  'anyone to a NodePort': 'outside 203.0.113.1 203.0.113.10 30080',
  'anyone to the API server': 'outside 203.0.113.1 203.0.113.10 6443',
  'anyone to the endpoint': 'outside 203.0.113.1 203.0.113.200 6443',
  "anyone to the endpoint's kubelet": 'outside 203.0.113.1 203.0.113.200 10250',
  'the operator to SSH': 'outside 198.51.100.7 203.0.113.10 22',
  'the operator to the API server': 'outside 198.51.100.7 203.0.113.10 6443',
  'an administrator to SSH': 'outside 2001:db8::7 2001:db8::10 22',
  'a neighbour to the kubelet': 'outside 10.0.16.3 10.0.16.2 10250',
  'a neighbour to a NodePort': 'outside 10.0.16.3 10.0.16.2 30080',
  'the node to the internet': 'node 2001:db8::10 2001:db8::1 80',
  'the node to the metadata': `node 203.0.113.10 ${METADATA} 80`,
  'a pod to its node': 'pod 10.0.128.2 10.0.16.2 10250',
  'a pod to the internet': 'pod 10.0.128.2 198.51.100.7 80',
  'a pod to the metadata': `pod 10.0.128.2 ${METADATA} 80`,
};
const ALL = Object.keys(PROBES);
const FROM_INSIDE = ALL.filter(
  (name) => /^(a neighbour|the node|a pod)/.test(name) && name !== 'a pod to the metadata',
);

async function openProbes(mode, ...words) {
  const namespaces = ['unshare', '--map-root-user', '--net', '--mount', '--pid', '--fork', '--kill-child'];
  const script = [
    'e2e/tests/release/firewall-in-namespace.sh',
    mode,
    Object.values(PROBES).join('\n'),
    METADATA,
    ...words,
  ];
  const lines = (await outputOf([...namespaces, ...script])).split('\n');
  return ALL.filter((name) => lines.includes(PROBES[name]));
}

const testWithNft = spawnSync('nft', ['--version']).error ? test.concurrent.skip : test.concurrent;

testWithNft("a cloud server's rules stop only a pod's way to the metadata service", async () => {
  expect(await openProbes('plain')).toEqual(ALL.filter((name) => name !== 'a pod to the metadata'));
});

testWithNft(
  'by default a dedicated server answers on SSH alone, and a CNI that skips netfilter gains nothing',
  async () => {
    const open = await openProbes('bpf', '0.0.0.0/0', ' ', ' ');
    expect(open).toEqual(['anyone to SSH', 'the operator to SSH', ...FROM_INSIDE]);
  },
);

testWithNft('a failover control plane lets in those who are named, also after a reboot with a new NIC', async () => {
  const words = ['192.0.2.1/32,198.51.100.0/24', '2001:db8::7/128', '80,8000-8080', '203.0.113.200'];
  expect(await openProbes('rebooted', ...words)).toEqual([
    'anyone to the web',
    'anyone to the endpoint',
    'the operator to SSH',
    'the operator to the API server',
    'an administrator to SSH',
    ...FROM_INSIDE,
  ]);
});
