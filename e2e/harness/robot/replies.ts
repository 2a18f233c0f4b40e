import { Refusal, type Reply, type Request } from '../simulator.ts';

export function failure(status: number, code: string, details: object = {}): Reply {
  return { status, body: { error: { status, code, message: code.toLowerCase().replaceAll('_', ' '), ...details } } };
}

export function refuse(status: number, code: string, details?: object): never {
  throw new Refusal(failure(status, code, details));
}

export function refuseInput(parameter: string): never {
  refuse(400, 'INVALID_INPUT', { missing: null, invalid: [parameter] });
}

export function ok(body?: unknown): Reply {
  return { status: 200, body };
}

export function formOf({ headers, body }: Request): URLSearchParams {
  return new URLSearchParams(headers['content-type']?.startsWith('application/x-www-form-urlencoded') ? body : '');
}

export function required(request: Request, parameter: string): string {
  return formOf(request).get(parameter) ?? refuse(400, 'INVALID_INPUT', { missing: [parameter], invalid: null });
}

/** Clients write a list as `name[]` or `name[0]`, and a single item also as `name`. Of a repeated `name`, the last counts. */
export function listIn(request: Request, parameter: string): string[] {
  const form = formOf(request);
  const items = [...form].filter(([name]) => name.replace(/\[\d*\]$/, '[]') === `${parameter}[]`);
  return items.length > 0 ? items.map(([, value]) => value) : form.getAll(parameter).slice(-1);
}

/** Robot's times have no zone, and are Berlin's. */
export function robotTime(at: number = Date.now()): string {
  return new Date(at).toLocaleString('sv-SE', { timeZone: 'Europe/Berlin' });
}
