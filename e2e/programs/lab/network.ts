import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { outputOf } from '../../harness/command.ts';
import { until } from '../../harness/until.ts';

// The server has one cable. Untagged frames reach the "internet", and tagged ones the vSwitch.

export const PUBLIC = { gateway: '203.0.113.1', server: '203.0.113.10', prefixLength: 26 };
export const VSWITCH = { vlanID: 4000, range: '10.0.16.0/24', gateway: '10.0.16.1/24' };
/** In the cloud network, as a control plane's would be. The server reaches it only by its route over the VLAN. */
export const API_SERVER_ADDRESS = '10.0.0.2';

export interface SwitchPort {
  socket: string;
  number: number;
}

const SERVER_PORT = 3;

/** It all ends with the lab's namespace. The switch is a program, since the kernel may have no VLANs. */
export async function buildNetwork(folder: string): Promise<SwitchPort> {
  const [socket, settings] = [join(folder, 'switch'), join(folder, 'switch.rc')];
  // The taps take the first two ports.
  const commands = [
    `vlan/create ${VSWITCH.vlanID}`,
    `port/setvlan 2 ${VSWITCH.vlanID}`,
    `port/create ${SERVER_PORT}`,
    `vlan/addport ${VSWITCH.vlanID} ${SERVER_PORT}`,
  ];
  writeFileSync(settings, `${commands.join('\n')}\n`);
  await outputOf([
    'vde_switch',
    '--daemon',
    `--sock=${socket}`,
    `--rcfile=${settings}`,
    '--tap=public',
    '--tap=vswitch',
  ]);

  const ip = (words: string): Promise<string> => outputOf(['ip', ...words.split(' ')]);
  await until('the switch', () => ip('link show vswitch'));
  await ip(`address add ${PUBLIC.gateway}/${PUBLIC.prefixLength} dev public`);
  await ip('link set public up');
  await ip(`address add ${VSWITCH.gateway} dev vswitch`);
  await ip('link set vswitch mtu 1400 up');
  await ip(`address add ${API_SERVER_ADDRESS} dev lo`);
  return { socket, number: SERVER_PORT };
}
