import { chooseFromDaily, chooseSshKeys } from '../shared/catalogue.ts';
import type { Context } from './context.ts';

export async function checkSshKeys({ pass, project, syncPeriodMs }: Context): Promise<void> {
  const wanted = pass.object.spec.sshKeys.hcloud ?? [];
  await chooseFromDaily(pass, project.sshKeys, syncPeriodMs, (stored) => chooseSshKeys(stored, wanted));
}
