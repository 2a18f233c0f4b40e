import { join } from 'node:path';
import { readProgram } from '../../domain/install/programs.ts';
import type { ServerRequest } from '../../hetzner/cloud/servers.ts';
import type { Context } from './context.ts';
import { storedRescueKey } from './rescue.ts';

// How a server that is to get its image from `imageURL` is created.

/** Any image will do, since it never boots. */
export const PLACEHOLDER_IMAGE = 'ubuntu-24.04';
/** On a server from its creation until it has its image. No other server is ever overwritten. */
export const BLANK_LABEL = 'capi.syself.com/awaits-image';

/** Checks all that the install will need, and gives what is different about the request. */
export async function blankServer(
  context: Context,
  { labels }: Pick<ServerRequest, 'labels'>,
): Promise<Partial<ServerRequest>> {
  const { scope, settings } = context;
  await readProgram(join(settings.commandFolder, scope.object.spec.imageURLCommand ?? ''), 'spec.imageURLCommand');
  await storedRescueKey(context);
  return { start_after_create: false, labels: { ...labels, [BLANK_LABEL]: 'true' } };
}
