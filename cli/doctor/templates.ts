import { chooseSshKeys } from '../../domain/catalogue/choices.ts';
import { checkTemplateImage } from '../../domain/catalogue/images.ts';
import { checkFallbackLocations, checkPlacementGroup, checkTemplateTypes } from '../../domain/catalogue/placement.ts';
import { wantedTypes } from '../../domain/catalogue/server-types.ts';
import { checkSelector } from '../../domain/hosts/selector.ts';
import { installerFor } from '../../domain/install/installers.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { ALL_ENTRIES, NO_WATCH } from '../../hetzner/inventory.ts';
import { titleOf } from '../../operator/messages.ts';
import type { KubeObject } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Examination } from './examination.ts';

// A template that cannot work shows only at the next scale-up or replacement, when it is needed most.

const CHECK = 'Templates';

export async function checkCloudTemplates(exam: Examination, project: CloudProject): Promise<void> {
  const { cloudTemplates, hetznerCluster } = exam.objects;
  if (cloudTemplates.length === 0) return;
  const [types, images, keys] = await Promise.all([
    project.serverTypes.read(NO_WATCH, ALL_ENTRIES),
    project.images.read(NO_WATCH, ALL_ENTRIES),
    project.sshKeys.read(NO_WATCH, ALL_ENTRIES),
  ]);
  checkEach(exam, cloudTemplates, 'cloud', ({ spec }) => {
    const machine = spec.template.spec;
    const { imageName, sshKeys = [] } = machine;
    checkTemplateTypes(types, machine);
    if (imageName) checkTemplateImage(images, imageName, wantedTypes(types, machine));
    chooseSshKeys(keys, sshKeys);
    checkFallbackLocations(machine, hetznerCluster);
    checkPlacementGroup(machine, hetznerCluster);
  });
}

export function checkDedicatedTemplates(exam: Examination): void {
  checkEach(exam, exam.objects.dedicatedTemplates, 'dedicated', ({ spec }) => {
    installerFor(spec.template.spec.installImage).validate();
    checkSelector(spec.template.spec.hostSelector);
  });
}

function checkEach<T extends KubeObject>(
  exam: Examination,
  templates: T[],
  machineKind: string,
  check: (template: T) => void,
): void {
  const before = exam.findings.length;
  for (const template of templates) {
    try {
      check(template);
    } catch (error) {
      if (!(error instanceof Stalled)) throw error;
      const remedy = 'create what is missing, or point its pool at a corrected copy. If nothing uses it, delete it';
      exam.note(CHECK, 'problem', `${titleOf(template)} would give ${error.reason}. ${error.message}`, remedy);
    }
  }
  if (templates.length > 0 && exam.findings.length === before)
    exam.note(CHECK, 'ok', `No problem in the ${templates.length} for ${machineKind} machines`);
}
