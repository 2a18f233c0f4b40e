import { setTimeout as sleep } from 'node:timers/promises';
import { HetznerBareMetalHost } from '../../../api/hetzner-bare-metal-host.ts';
import { conditionOf } from '../../../operator/conditions.ts';
import type { Kube } from '../../harness/kubernetes/kube.ts';

/** For any one wait. Emulation on a busy machine is slow. */
export const PATIENCE_MS = 60 * 60_000;

export function elapsed(): string {
  return new Date(process.uptime() * 1000).toISOString().slice(11, 19);
}

export function announce(text: string): void {
  console.log(`\n${elapsed()} ${text}`);
}

export function note(text: string): void {
  console.log(`${elapsed()}   ${text.trimEnd().replaceAll('\n', `\n${' '.repeat(11)}`)}`);
}

/** Shows what the host says until it is in this state. A host that needs a person's help ends the lab. */
export async function followHost(kube: Kube, name: string, wanted: string): Promise<HetznerBareMetalHost> {
  const deadline = Date.now() + PATIENCE_MS;
  let shown = '';
  while (Date.now() < deadline) {
    const host = await kube.get(HetznerBareMetalHost, name);
    const { provisioningState, servicePhase, errorType, errorMessage } = host.spec.status ?? {};
    const state = servicePhase ?? (provisioningState || 'free');
    const ready = conditionOf(host, 'Ready');
    const line = `${state}: ${ready?.message || ready?.reason || 'new'}`;
    if (line !== shown) note(line);
    shown = line;
    if (errorType) throw new Error(`The host has a ${errorType}: ${errorMessage}`);
    if (state === wanted) return host;
    await sleep(1000);
  }
  throw new Error(`The host did not become ${wanted}`);
}
