import { Machine } from '../../api/cluster-api.ts';
import { REMEDIATE_MACHINE_ANNOTATION } from '../../api/names.ts';
import { setEntry } from '../../operator/objects.ts';
import type { Reader } from '../../operator/pass.ts';

/** Gives up on a Machine. It has effect only where a MachineHealthCheck selects it. */
export async function askForReplacement(pass: Reader, machine: Machine, cause: string): Promise<void> {
  if (machine.metadata.annotations?.[REMEDIATE_MACHINE_ANNOTATION] !== undefined) return;
  await pass.runtime.store.update(Machine, machine, (draft) => {
    setEntry(draft, 'annotations', REMEDIATE_MACHINE_ANNOTATION, '');
  });
  pass.warn(
    `${pass.object.kind}WillBeRemediated`,
    `${cause}; asked for Machine ${machine.metadata.name} to be replaced`,
  );
}
