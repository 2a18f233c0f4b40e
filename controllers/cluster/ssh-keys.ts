import type { SshKey } from '../../hetzner/cloud/catalogue.ts';
import { chooseFrom, chooseSshKeys } from '../shared/catalogue.ts';
import type { Context } from './context.ts';

/** The daily list serves while it shows every key. A newer one is asked for only when it does not. */
export async function checkSshKeys({ pass, project, syncPeriodMs }: Context): Promise<void> {
  const choose = (stored: SshKey[]): SshKey[] => chooseSshKeys(stored, pass.object.spec.sshKeys.hcloud ?? []);
  const stored = await project.sshKeys.read(pass, () => true);
  try {
    choose(stored);
  } catch {
    await chooseFrom(pass, project.sshKeys, syncPeriodMs, choose);
  }
}
