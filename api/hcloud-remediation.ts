import { READY_COLUMNS } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { REMEDIATION_COLUMNS, remediationStatus, strategyFields } from './remediation.ts';
import { object, optional } from './schema.ts';

export const HCloudRemediation = defineKind({
  kind: 'HCloudRemediation',
  shortName: 'hcr',
  description: "A MachineHealthCheck's request to remediate a cloud server by rebooting it.",
  spec: object('The request.', { strategy: optional(object('How to try.', strategyFields)) }),
  status: remediationStatus,
  columns: [...REMEDIATION_COLUMNS, ...READY_COLUMNS],
});
export type HCloudRemediation = ObjectOf<typeof HCloudRemediation>;
