import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Command, CommanderError } from 'commander';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { table } from '../../cli/output.ts';
import { lose } from './backups.ts';
import { LOCATIONS } from './cloud/catalogue.ts';
import type { DedicatedServer } from './dedicated/server.ts';
import { diskOf, swapDisk, swapNic } from './dedicated/technician.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import { hostName } from './manifests.ts';
import { addLeak, addQuarantinedHost, addVpn } from './mishaps.ts';
import type { Sandbox } from './sandbox.ts';
import type { Tenant } from './tenant.ts';
import type { Terminal } from './terminal.ts';

// The command `data-centre`, with which a user plays Hetzner. It passes its arguments to the sandbox, which answers.

const CLIENT = `#!/usr/bin/env node
const socket = require('node:net').connect(__dirname + '/socket').end(JSON.stringify(process.argv.slice(2)));
require('node:stream/consumers').json(socket).then(({ exitCode, output }) => {
  console.log(output);
  process.exitCode = exitCode;
});
`;

interface Customer {
  tenant: Tenant;
  workload: ControlPlane;
  terminal: Terminal;
  deliverServer(): DedicatedServer;
}

function commandsFor(customer: Customer, say: (line: string) => void): Command {
  const { tenant, workload } = customer;
  const { cloud, robot } = tenant;
  const serverOf = (name: string): DedicatedServer => {
    const server = tenant.servers.find(({ listing }) => [String(listing.number), hostName(listing)].includes(name));
    if (!server) throw new Error(`There is no server ${name}: "data-centre list" names them`);
    return server;
  };
  const program = new Command('data-centre').exitOverride().configureOutput({ writeOut: say, writeErr: say });
  const onServer = (
    usage: string,
    description: string,
    act: (server: DedicatedServer, wwn: string) => Promise<string> | string,
  ): void => {
    program
      .command(usage)
      .description(description)
      .action(async (name: string, wwn: string) => say(await act(serverOf(name), wwn)));
  };

  const onAccount = (name: string, description: string, act: () => Promise<string> | string): void => {
    program
      .command(name)
      .description(description)
      .action(async () => say(await act()));
  };

  onAccount('list', 'show the dedicated servers', () => listOf(tenant.servers));
  onAccount('add-server', 'deliver a server', () => `Server ${customer.deliverServer().listing.number} is in Robot`);
  onServer('swap-nic <host>', 'switch it off, and replace its network card', async (server) => {
    await server.powerOff();
    return `The new card has the address ${swapNic(server)}`;
  });
  onServer('swap-disk <host> <wwn>', 'switch it off, and replace a disk with a blank one', async (server, wwn) => {
    const blank = swapDisk(server, wwn);
    await server.powerOff();
    return `The new disk is ${blank}`;
  });
  onServer('fail-disk <host> <wwn>', 'have SMART report a failure', (server, wwn) => {
    diskOf(server, wwn).isFailing = true;
    return 'SMART reports a failure from the next boot on';
  });
  onServer('switch-off <host>', "switch it off, until Robot's power button is pressed", async (server) => {
    Object.assign(server.listing, { isOff: true, resetTypes: ['sw', 'hw', 'power'] });
    await server.powerOff();
    return 'It is off';
  });
  onServer('cancel <host>', 'cancel it in Robot', ({ listing }) => {
    listing.isCancelled = true;
    return "It is cancelled, which shows at the operator's next listing";
  });
  for (const [command, description, isAvailable] of [
    ['sell-out', 'sell a cloud server type out, in one location or everywhere', false],
    ['restock', 'have it in stock again', true],
  ] as const) {
    program
      .command(`${command} <type> [location]`)
      .description(description)
      .action((type: string, location?: string) => {
        assertAmong(cloud.serverTypes.list, type);
        if (location) assertAmong(LOCATIONS, location);
        cloud.serverTypes.setAvailable(type, isAvailable, location);
        say(`${type} is ${isAvailable ? 'in stock' : 'sold out'} in ${location ?? 'every location'}`);
      });
  }
  onAccount('new-token', 'print a further token of the Cloud project', () => {
    cloud.earlierTokens.push(cloud.token);
    return (cloud.token = randomBytes(32).toString('hex'));
  });
  onAccount('revoke-tokens', 'revoke the Cloud tokens that the Secrets hetzner and csi-token do not hold', async () => {
    const stored = await tenant.kube.kubectl([
      'get',
      'secrets',
      'hetzner',
      'csi-token',
      '--ignore-not-found',
      '-o=json',
    ]);
    const all = [cloud.token, ...cloud.earlierTokens];
    const kept = all.filter((token) => stored.includes(btoa(token)));
    [cloud.token = '', ...cloud.earlierTokens] = kept;
    return `Revoked ${all.length - kept.length} of ${all.length} tokens`;
  });
  onAccount('new-password', "change Robot's webservice password, and print it", () => (robot.password = randomUUID()));
  onAccount('set-aside', 'add a host that an install sets aside, for the data on its disk', () =>
    addQuarantinedHost(tenant, customer.deliverServer()),
  );
  onAccount('leak', 'leave a cloud server and a volume that no object owns', () => addLeak(tenant));
  onServer('add-vpn <host>', 'have its node ask for a certificate with a VPN address', (server) =>
    addVpn(workload, server),
  );
  onServer('lose-host <host>', 'remove its host object, with no clean-up', async ({ listing }) => {
    await lose(tenant.kube, HetznerBareMetalHost, hostName(listing));
    return `${hostName(listing)} is gone`;
  });
  return program;
}

function assertAmong(entries: { name: string }[], wanted: string): void {
  const names = entries.map(({ name }) => name);
  if (!names.includes(wanted)) throw new Error(`There is no ${wanted}: choose among ${names.join(', ')}`);
}

function listOf(servers: DedicatedServer[]): string {
  return table(servers, {
    server: ({ listing }) => listing.number,
    running: ({ system }) => system?.kind,
    cancelled: ({ listing }) => listing.isCancelled,
    mac: ({ hardware }) => hardware.nics[0]?.mac,
    disks: ({ hardware }) =>
      hardware.disks
        .map(
          ({ wwn, isRotational, isFailing }) =>
            `${wwn} (${isRotational ? 'HDD' : 'SSD'}${isFailing ? ', failing' : ''})`,
        )
        .join(' '),
  });
}

async function answer(customer: Customer, words: string[]): Promise<{ exitCode: number; output: string }> {
  const lines: string[] = [];
  const exitCode = await commandsFor(customer, (line) => lines.push(line.trimEnd()))
    .parseAsync(words, { from: 'user' })
    .then(
      () => 0,
      (error: Error) => {
        if (error instanceof CommanderError) return error.exitCode;
        lines.push(error.message);
        return 1;
      },
    );
  return { exitCode, output: lines.join('\n') };
}

/** Puts the command on the PATH of the customer's terminal. */
export async function openDataCentre(sandbox: Sandbox, customer: Customer): Promise<void> {
  const folder = join(customer.terminal.folder, 'bin');
  writeFileSync(join(folder, 'data-centre'), CLIENT, { mode: 0o755 });
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    void text(socket.iterator({ destroyOnReturn: false }))
      .then((request) => answer(customer, JSON.parse(request)))
      .then((reply) => socket.end(JSON.stringify(reply)));
  });
  await once(server.listen(join(folder, 'socket')), 'listening');
  sandbox.onStop(() => server.close());
}
