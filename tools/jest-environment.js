import { TestEnvironment } from 'jest-environment-node';

/** This module is loaded once for each worker, and a test's modules once for each file. */
const spares = { folder: process.env.SPARES_FOLDER, byRole: new Map() };

export default class WithSpares extends TestEnvironment {
  async setup() {
    await super.setup();
    // Behind a function, since Jest empties the objects that a file leaves on its global.
    this.global.sparesOfWorker = () => spares;
  }
}
