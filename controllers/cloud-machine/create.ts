import { createHash } from 'node:crypto';
import type { Server, ServerRequest } from '../../hetzner/cloud/servers.ts';
import { isRefusal, NoAnswer, Refused } from '../../hetzner/errors.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import { Shared } from '../../operator/shared.ts';
import { readCredentials } from '../shared/accounts.ts';
import { COMMON_REMEDIES, isFinalRefusal, type Remedies, retryDelayMs } from '../shared/cloud-refusals.ts';
import type { Context } from './context.ts';
import { recordGivenKeys } from './labels.ts';
import { listedServer } from './lookup.ts';

const FIRST_RETRY_MS = 5000;
const LAST_RETRY_MS = 5 * 60_000;
/** The cure for a refusal may lie at Hetzner, where we do not see it: a raised limit, say. */
const STALLED_RETRY_MS = 10 * 60_000;

const SOLD_OUT = ['resource_unavailable', 'placement_error'];
const REMEDIES: Remedies = {
  ...COMMON_REMEDIES,
  uniqueness_error: [
    'ServerNameTaken',
    'Another server in the project has this name: rename it, or delete the Machine',
  ],
  resource_limit_exceeded: [
    'ServerLimitReached',
    "Free some of the project's resources, or have Hetzner raise the limit",
  ],
};

/** A failed create, and when to repeat it. Much can wake a machine sooner, and each try costs a request. */
interface Setback {
  /** A digest of what was tried. With other input, there is no reason to wait. */
  input: string;
  error: Refused | NoAnswer;
  count: number;
  retryAt: number;
}

const histories = new Shared<{ last?: Setback }>();

function outcomeOf({ error, retryAt }: Setback): Error {
  const waitMs = retryAt - Date.now();
  if (isFinalRefusal(error, SOLD_OUT)) {
    const otherwise = ['ServerCreateFailedIrrecoverableError', 'Correct the cause, or roll out a new machine'] as const;
    const [reason, cure] = REMEDIES[error.code] ?? otherwise;
    return new Stalled(reason, `${error.message}. ${cure}`, waitMs);
  }
  if (!isRefusal(error, ...SOLD_OUT))
    return new Waiting('ServerCreateFailed', `${error.message}. Trying again`, waitMs);
  return new Waiting(
    'ServerTypeUnavailable',
    `${error.message}. Trying again; spec.fallbackTypes can name other types`,
    waitMs,
  );
}

export async function createServer(context: Context, requests: ServerRequest[]): Promise<Server> {
  const { pass, cluster, project } = context;
  const history = histories.use(pass.object.metadata.uid, () => ({}), pass.follow);
  const { data: credentials } = await readCredentials(pass, cluster.spec.hetznerSecretRef);
  const namesakes = await project.servers.read(pass, ({ name }) => name === pass.object.metadata.name);
  const attempt = JSON.stringify([requests, credentials, namesakes.map(({ id }) => id)]);
  const input = createHash('sha256').update(attempt).digest('hex');
  const last = history.last?.input === input ? history.last : undefined;
  if (last && last.retryAt > Date.now()) throw outcomeOf(last);

  project.budget.assertRoom('change');
  await pass.beforeOutsideWrite((draft) => recordGivenKeys(draft, true));
  try {
    const server = await createFirstAvailable(context, requests);
    const { id, server_type, location } = server;
    pass.event('SuccessfulCreate', `Created server ${id}, a ${server_type.name} in ${location.name}`);
    return server;
  } catch (error) {
    if (!(error instanceof Refused || error instanceof NoAnswer)) throw error;
    // The holder of the name is in the inventory now, and may come from an earlier try of ours.
    const ours = isRefusal(error, 'uniqueness_error') ? await listedServer(context) : undefined;
    if (ours) return ours;
    const count = last?.count ?? 0;
    const waitMs = isFinalRefusal(error, SOLD_OUT)
      ? STALLED_RETRY_MS
      : retryDelayMs(count, FIRST_RETRY_MS, LAST_RETRY_MS);
    history.last = { input, error, count: count + 1, retryAt: Date.now() + waitMs };
    throw outcomeOf(history.last);
  }
}

async function createFirstAvailable({ project }: Context, requests: ServerRequest[]): Promise<Server> {
  let refusal: unknown;
  for (const request of requests) {
    try {
      return await project.servers.create(request);
    } catch (error) {
      if (!isRefusal(error, ...SOLD_OUT)) throw error;
      refusal ??= error;
    }
  }
  throw refusal;
}
