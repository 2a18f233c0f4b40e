import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { TestEnvironment } from 'jest-environment-node';

/** This module is loaded once for each worker, and a test's modules once for each file. */
const spares = { folder: join(process.env.SPARES_FOLDER, process.env.JEST_WORKER_ID), byRole: new Map() };

// A worker that Jest has replaced leaves its etcd's files behind.
rmSync(spares.folder, { recursive: true, force: true, maxRetries: 5 });
mkdirSync(spares.folder);

export default class WithSpares extends TestEnvironment {
  async setup() {
    await super.setup();
    // Behind a function, since Jest empties the objects that a file leaves on its global.
    this.global.sparesOfWorker = () => spares;
  }
}
