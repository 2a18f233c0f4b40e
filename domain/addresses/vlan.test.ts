import { expect, test } from '@jest/globals';
import { vlanFor } from './vlan.ts';

const ipRange = '10.0.16.0/24';
const plain = { vlanID: 4010, ipRange, onLinkRange: ipRange, ranges: [ipRange, '10.0.17.0/24', '10.0.32.0/25'] };
const roomy = { ...plain, onLinkRange: '10.0.16.0/22' };
const coupled = { ...roomy, cloud: { network: '10.0.0.0/16', subnet: ipRange } };
const [onLink, toCloud] = [{ to: '10.0.16.0/22' }, { to: '10.0.0.0/16', via: '10.0.16.1' }];

test.each([
  ['the only range needs no route', plain, '10.0.16.2/24', []],
  ['room for later ranges is on-link', roomy, '10.0.16.2/24', [onLink]],
  ['a host outside onLinkRange still reaches it', roomy, '10.0.32.2/25', [onLink]],
  ['a pin in no range takes the prefix of onLinkRange', roomy, '10.0.18.2/22', []],
  ['the cloud network lies behind the gateway', coupled, '10.0.16.2/24', [onLink, toCloud]],
  ["a later range uses the coupled subnet's gateway", coupled, '10.0.17.2/24', [onLink, toCloud]],
  [
    'a gateway outside onLinkRange is made reachable',
    { ...plain, cloud: { network: '10.0.0.0/16', subnet: '10.0.8.0/24' } },
    '10.0.16.2/24',
    [{ to: '10.0.8.0/24' }, { to: '10.0.0.0/16', via: '10.0.8.1' }],
  ],
])('%s', (_title, layout, address, routes) => {
  expect(vlanFor(address.replace(/\/.*/, ''), layout)).toEqual({ vlanID: 4010, address, mtu: 1400, routes });
});
