import { READY_COLUMNS } from './fields.ts';
import { defineKind, type ObjectOf } from './kind.ts';
import { REMEDIATION_COLUMNS, remediationStatus, strategyFields } from './remediation.ts';
import { object, oneOf, optional } from './schema.ts';

export const HetznerBareMetalRemediation = defineKind({
  kind: 'HetznerBareMetalRemediation',
  shortName: 'hbr',
  description: "A MachineHealthCheck's request to remediate a dedicated server by rebooting it.",
  spec: object('The request.', {
    strategy: optional(
      object('How to try.', {
        ...strategyFields,
        onExhaustion: optional(
          oneOf('When the reboots fail: Reuse, the default, keeps the host in use; Retire quarantines it.', [
            'Reuse',
            'Retire',
          ]),
        ),
      }),
    ),
  }),
  status: remediationStatus,
  columns: [...REMEDIATION_COLUMNS, ...READY_COLUMNS],
});
export type HetznerBareMetalRemediation = ObjectOf<typeof HetznerBareMetalRemediation>;
