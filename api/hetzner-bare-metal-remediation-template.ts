import { templateOf } from './fields.ts';
import { HetznerBareMetalRemediation } from './hetzner-bare-metal-remediation.ts';
import { defineKind } from './kind.ts';
import { remediationTemplateStatus } from './remediation.ts';

export const HetznerBareMetalRemediationTemplate = defineKind({
  kind: 'HetznerBareMetalRemediationTemplate',
  shortName: 'hbrt',
  description: 'A template for HetznerBareMetalRemediations, for a MachineHealthCheck.',
  // A MachineHealthCheck does not make itself the owner of its template.
  movesAlone: true,
  spec: templateOf(HetznerBareMetalRemediation.spec),
  status: remediationTemplateStatus,
});
