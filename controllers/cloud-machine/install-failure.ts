import { askForReplacement, type Owners } from '../../domain/clusters/owners.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Context } from './context.ts';
import { setBootState } from './status.ts';

export async function failInstall(
  { scope }: Context,
  { machine }: Owners,
  reason: string,
  message: string,
): Promise<never> {
  setBootState(scope, 'ProvisioningFailed');
  await askForReplacement(scope, machine, 'The image was not installed');
  throw new Stalled(reason, `${message}. Delete the Machine to have it replaced`);
}
