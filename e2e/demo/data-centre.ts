import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Command, CommanderError } from 'commander';
import { table } from '../../cli/output.ts';
import type { DedicatedServer } from '../sandbox/dedicated/server.ts';
import { diskOf, swapDisk, swapNic } from '../sandbox/dedicated/technician.ts';
import { host, hostName } from '../sandbox/manifests.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Tenant } from '../sandbox/tenant.ts';

// The command `data-centre`, with which a user plays Hetzner. It passes its arguments to the sandbox, which answers.

const CLIENT = `#!/usr/bin/env node
const socket = require('node:net').connect(__dirname + '/socket').end(JSON.stringify(process.argv.slice(2)));
require('node:stream/consumers').json(socket).then(({ exitCode, output }) => {
  console.log(output);
  process.exitCode = exitCode;
});
`;

function commandsFor(tenant: Tenant, say: (line: string) => void): Command {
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

  program
    .command('list')
    .description('show the servers')
    .action(() => say(listOf(tenant.servers)));
  program
    .command('add-server')
    .description('deliver a server, and create its host')
    .action(async () => {
      const { listing } = tenant.addServer({ resetTypes: ['sw', 'hw', 'power'] });
      await tenant.kube.apply(host(listing));
      say(`Server ${listing.number} is the host ${hostName(listing)}`);
    });
  onServer('swap-nic <server>', 'switch it off, and replace its network card', async (server) => {
    await server.powerOff();
    return `The new card has the address ${swapNic(server)}`;
  });
  onServer('swap-disk <server> <wwn>', 'switch it off, and replace a disk with a blank one', async (server, wwn) => {
    const blank = swapDisk(server, wwn);
    await server.powerOff();
    return `The new disk is ${blank}`;
  });
  onServer('fail-disk <server> <wwn>', 'have SMART report a failure', (server, wwn) => {
    diskOf(server, wwn).isFailing = true;
    return 'SMART reports a failure from the next boot on';
  });
  onServer('switch-off <server>', "switch it off, until Robot's power button is pressed", async (server) => {
    Object.assign(server.listing, { isOff: true, resetTypes: ['sw', 'hw', 'power'] });
    await server.powerOff();
    return 'It is off';
  });
  onServer('cancel <server>', 'cancel it in Robot', ({ listing }) => {
    listing.isCancelled = true;
    return "It is cancelled, which shows at the operator's next listing";
  });
  return program;
}

function listOf(servers: DedicatedServer[]): string {
  return table(servers, {
    host: ({ listing }) => hostName(listing),
    running: ({ system }) => system?.kind,
    cancelled: ({ listing }) => listing.isCancelled,
    mac: ({ hardware }) => hardware.nics[0]?.mac,
    disks: ({ hardware }) =>
      hardware.disks.map(({ wwn, isFailing }) => (isFailing ? `${wwn} (failing)` : wwn)).join(' '),
  });
}

async function answer(tenant: Tenant, words: string[]): Promise<{ exitCode: number; output: string }> {
  const lines: string[] = [];
  const exitCode = await commandsFor(tenant, (line) => lines.push(line.trimEnd()))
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

/** Gives the folder that holds the command. */
export async function openDataCentre(sandbox: Sandbox, tenant: Tenant): Promise<string> {
  const folder = join(sandbox.surroundings.folder, 'bin');
  mkdirSync(folder);
  writeFileSync(join(folder, 'data-centre'), CLIENT, { mode: 0o755 });
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    void text(socket.iterator({ destroyOnReturn: false }))
      .then((request) => answer(tenant, JSON.parse(request)))
      .then((reply) => socket.end(JSON.stringify(reply)));
  });
  await once(server.listen(join(folder, 'socket')), 'listening');
  sandbox.onStop(() => server.close());
  return folder;
}
