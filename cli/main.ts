#!/usr/bin/env node
import './heap.ts';
import { Command } from 'commander';
import { version } from '../package.json';
import { createCommand } from './create.ts';
import { discoverCommand } from './discover.ts';
import { doctorCommand } from './doctor.ts';
import { explainCsrCommand } from './explain-csr.ts';
import { inventoryCommand } from './inventory.ts';
import { runCommand } from './run.ts';

const program = new Command('capi-hetzner')
  .description('Cluster API infrastructure provider for Hetzner dedicated and cloud servers')
  .version(version)
  .addCommand(runCommand())
  .addCommand(createCommand())
  .addCommand(discoverCommand())
  .addCommand(doctorCommand())
  .addCommand(inventoryCommand())
  .addCommand(explainCsrCommand());

try {
  await program.parseAsync();
} catch (error) {
  console.error(`capi-hetzner: ${(error as Error).message}`);
  process.exit(1);
}
