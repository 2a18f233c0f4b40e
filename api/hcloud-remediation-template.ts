import { templateOf } from './fields.ts';
import { HCloudRemediation } from './hcloud-remediation.ts';
import { defineKind } from './kind.ts';
import { remediationTemplateStatus } from './remediation.ts';

export const HCloudRemediationTemplate = defineKind({
  kind: 'HCloudRemediationTemplate',
  shortName: 'hcrt',
  description: 'A template for HCloudRemediations, for a MachineHealthCheck.',
  // A MachineHealthCheck does not make itself the owner of its template.
  movesAlone: true,
  spec: templateOf(HCloudRemediation.spec),
  status: remediationTemplateStatus,
});
