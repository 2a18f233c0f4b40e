import { durationMs } from '../../api/duration.ts';
import type { HetznerBareMetalRemediation } from '../../api/hetzner-bare-metal-remediation.ts';
import { Stalled } from '../../operator/outcomes.ts';

/** A request of either kind. The cloud's lacks only `onExhaustion`. */
export type Remediation = HetznerBareMetalRemediation;

export interface Strategy {
  retryLimit: number;
  timeoutMs: number;
  cooldownMs: number;
}

export function strategyOf({ spec: { strategy } }: Remediation): Strategy {
  const refuse = (problem: string): Error =>
    new Stalled('StrategyInvalid', `spec.strategy${problem}: correct it here, and in the template`);
  if (!strategy) throw refuse(' is missing');
  if (strategy.type.trim().toLowerCase() !== 'reboot') throw refuse('.type must be Reboot');
  const retryLimit = Math.max(strategy.retryLimit ?? 0, 0);
  // Objects from CAPH's time were not checked by our rules.
  const [timeoutMs, cooldownMs] = [durationMs(strategy.timeout), durationMs(strategy.cooldown)];
  if (timeoutMs === undefined || (timeoutMs === 0 && retryLimit > 0)) {
    throw refuse('.timeout must leave time for a reboot, such as 5m');
  }
  if (cooldownMs === undefined) throw refuse('.cooldown must be a duration, such as 30m');
  return { retryLimit, timeoutMs, cooldownMs };
}
