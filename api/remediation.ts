import { conditionFields } from './fields.ts';
import type { Column } from './kind.ts';
import { duration, integer, object, optional, text, time } from './schema.ts';

// What the cloud and bare-metal remediation kinds share.

export const strategyFields = {
  type: text('Reboot is the only strategy.', { default: 'Reboot' }),
  retryLimit: optional(integer('How often to reboot. Default: 0, which gives up at once.')),
  timeout: duration('How long to wait after each reboot.'),
  cooldown: duration('A machine that fails again this soon after it recovered is replaced with no reboot.', {
    default: '30m',
  }),
};

export const remediationStatus = object('How far the remediation is.', {
  phase: optional(text('Running, Waiting, Succeeded or Deleting machine.')),
  retryCount: optional(integer('Reboots so far.')),
  lastRemediated: optional(time('When the last one was asked for.')),
  ...conditionFields,
});

export const remediationTemplateStatus = object('Never written.', { status: remediationStatus });

export const REMEDIATION_COLUMNS: Column[] = [
  { name: 'Phase', jsonPath: '.status.phase' },
  { name: 'Reboots', type: 'integer', jsonPath: '.status.retryCount' },
  { name: 'Limit', type: 'integer', jsonPath: '.spec.strategy.retryLimit' },
  { name: 'Last reboot', type: 'date', jsonPath: '.status.lastRemediated' },
];
