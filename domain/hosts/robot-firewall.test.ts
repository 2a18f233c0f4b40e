import { expect, test } from '@jest/globals';
import { obstaclesIn } from './robot-firewall.ts';

const NEEDS = { ipv4: '203.0.113.1', sshPorts: [22], vSwitchRange: '10.0.16.0/24' };
const SSH = { dst_port: '22', protocol: 'tcp' };
const REPLIES = { dst_port: '32768-65535', protocol: 'tcp', tcp_flags: 'ack' };
const VLAN = { src_ip: '10.0.0.0/16' };
const accepting = (rules) => rules?.map((rule) => ({ action: 'accept', ...rule }));

function effectsOf(input, output = [{}], fields = {}) {
  const firewall = { status: 'active', rules: { input: accepting(input), output: accepting(output) }, ...fields };
  return obstaclesIn(firewall, NEEDS).map(({ effect }) =>
    effect.match(/^(?:blocks|may block)|SSH|vSwitch|\bown|rescue/g).join(' '),
  );
}

test.each([
  ['everything', [{}], []],
  ['what a node needs', [SSH, REPLIES, VLAN], []],
  ['nothing', undefined, ['blocks SSH', 'blocks vSwitch', 'blocks own']],
  ['SSH among other ports', [{ dst_port: '80,20-23' }, REPLIES, VLAN], []],
  ['SSH from one address', [{ ...SSH, src_ip: '198.51.100.7' }, REPLIES, VLAN], ['may block SSH']],
  ['SSH to another address', [{ ...SSH, dst_ip: '203.0.113.2/32' }, REPLIES, VLAN], ['blocks SSH']],
  ['SSH over IPv6 alone', [{ ...SSH, ip_version: 'ipv6' }, REPLIES, VLAN], ['blocks SSH']],
  ['port 22 for UDP', [{ ...SSH, protocol: 'udp' }, REPLIES, VLAN], ['blocks SSH']],
  ['established connections alone', [{ tcp_flags: 'ack' }, VLAN], ['blocks SSH']],
  ['SSH only after discarding it', [{ ...SSH, action: 'discard' }, {}], ['blocks SSH', 'may block vSwitch']],
  ['no replies', [SSH, VLAN], ['blocks own']],
  ['a part of the vSwitch', [SSH, REPLIES, { src_ip: '10.0.16.0/25' }], ['may block vSwitch']],
  ['another private range', [{ dst_ip: '203.0.113.1' }, { src_ip: '192.168.0.0/16' }], ['blocks vSwitch']],
])('a firewall that admits %s', (_what, input, effects) => {
  expect(effectsOf(input)).toEqual(effects);
});

test('with no outgoing rule nothing is answered', () => {
  expect(effectsOf([{}], [])).toEqual(['blocks SSH', 'blocks vSwitch', 'blocks own']);
});

test("a disabled firewall's rules do nothing, and an active one must admit Hetzner's services", () => {
  expect(effectsOf([], [], { status: 'disabled' })).toEqual([]);
  expect(effectsOf([{}], [{}], { whitelist_hos: false })).toEqual(['may block rescue']);
});
