export type Api = 'Robot' | 'Cloud';

/** Any failed request. Its message never holds a credential. */
export abstract class HetznerError extends Error {
  readonly api: Api;
  /** Set once the same call has kept failing for too long to count as transient. */
  lastingForMs?: number;

  constructor(api: Api, message: string) {
    super(message);
    this.api = api;
  }
}

/** What the Cloud API says about a refusal, beyond its code. The error's message has it too. */
export interface RefusalDetails {
  /** The fields of the request that are invalid or not unique. */
  fields?: { name: string; messages?: string[] }[];
  /** The limits that the request would exceed. */
  limits?: { name: string }[];
}

/** Hetzner understood the request and refused it, so it had no effect. Decide on `code`. */
export class Refused extends HetznerError {
  readonly code: string;
  readonly details: RefusalDetails;

  constructor(api: Api, code: string, message: string, details: RefusalDetails = {}) {
    super(api, message);
    this.code = code;
    this.details = details;
  }
}

/** Hetzner accepted the request, and then failed to carry it out. Any part of the result may be there. */
export class ActionFailed extends Refused {}

export class CredentialsRejected extends HetznerError {}

/** No reply, a server error or a malformed reply. The request may have taken effect. */
export class NoAnswer extends HetznerError {
  /** Set where it is known that Hetzner did not take the request up: it never arrived, or the API was unavailable. */
  hadNoEffect = false;
}

/** The API says that it is down, with a 503, or cannot be connected to. */
export class Unavailable extends NoAnswer {
  override hadNoEffect = true;
}

/** Whether a failed request has to count as carried out, by whoever must not send it twice. */
export function mayHaveActed(error: unknown): boolean {
  return error instanceof NoAnswer && !error.hadNoEffect;
}

/** The request was not sent yet, to spread the budget. */
export class Deferred extends HetznerError {
  readonly retryAfterMs: number;

  constructor(api: Api, message: string, retryAfterMs: number) {
    super(api, message);
    this.retryAfterMs = retryAfterMs;
  }
}

/** The budget is spent, by our count or by Hetzner's. */
export class RateLimited extends Deferred {}

/** For `.catch` on a read that follows an accepted write: however that read fails, the write may have taken effect. */
export function afterAcceptance(error: unknown): never {
  if (!(error instanceof HetznerError) || mayHaveActed(error)) throw error;
  throw new NoAnswer(error.api, `${error.api} accepted the change, but its result is unknown: ${error.message}`);
}

export function isRefusal(error: unknown, ...codes: string[]): error is Refused {
  return error instanceof Refused && codes.includes(error.code);
}

/** For `.catch`: a refusal with one of these codes becomes undefined, and every other failure stays one. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!isRefusal(error, ...codes)) throw error;
  };
}
