import { Stalled } from '../../operator/outcomes.ts';
import type { Owners } from '../shared/owners.ts';
import { askForReplacement } from '../shared/replacement.ts';
import type { Context } from './context.ts';
import { setBootState } from './status.ts';

export async function failInstall(
  { pass }: Context,
  { machine }: Owners,
  reason: string,
  message: string,
): Promise<never> {
  setBootState(pass, 'ProvisioningFailed');
  await askForReplacement(pass, machine, 'The image was not installed');
  throw new Stalled(reason, `${message}. Delete the Machine to have it replaced`);
}
