import { afterAll, beforeAll, expect } from '@jest/globals';
import { KINDS } from '../../api/kinds.ts';
import { Event } from '../../operator/events.ts';
import type { Resource } from '../../operator/objects.ts';
import type { Spares } from './kubernetes/loan.ts';
import { Sandbox, type SandboxOptions } from './sandbox.ts';

/** From tools/jest-environment.js. */
declare function sparesOfWorker(): Spares;

/** Everything that the operator has told users: logs, Events and objects. */
async function everythingSaid({ management, operators }: Sandbox): Promise<string> {
  const objects = await Promise.all(
    [Event, ...KINDS].map((resource: Resource) => management.admin.client.list(resource)),
  );
  return JSON.stringify(objects) + operators.map((operator) => operator.output).join();
}

/** One sandbox for a test file. At its end, nothing that the operator said may hold a secret. */
export function useSandbox(options?: SandboxOptions): Sandbox {
  const sandbox = new Sandbox();
  const spares = process.env.KEEP_SANDBOX ? undefined : sparesOfWorker();
  beforeAll(() => sandbox.start({ spares, ...options }));
  afterAll(async () => {
    try {
      const said = await everythingSaid(sandbox);
      expect(sandbox.tenants.flatMap((tenant) => tenant.secretTexts).filter((text) => said.includes(text))).toEqual([]);
      expect(sandbox.tenants.flatMap((tenant) => [...tenant.cloud.violations])).toEqual([]);
    } finally {
      await sandbox.stop();
    }
  });
  return sandbox;
}
