import { Refusal, type Reply, type Request } from '../simulator.ts';

export type Labels = Record<string, string>;

export function failure(status: number, code: string, message = code.replaceAll('_', ' '), details?: object): Reply {
  return { status, body: { error: { code, message, details: details ?? null } } };
}

export function refuse(status: number, code: string, message?: string, details?: object): never {
  throw new Refusal(failure(status, code, message, details));
}

export function refuseInput(name: string, problem = 'is invalid'): never {
  refuse(422, 'invalid_input', `invalid input in field '${name}'`, { fields: [{ name, messages: [problem] }] });
}

export function bodyOf<T>({ body }: Request): T {
  return JSON.parse(body || '{}');
}

const WORD = '[a-zA-Z0-9]([\\w.-]{0,61}[a-zA-Z0-9])?';
const LABEL_KEY = new RegExp(`^(?!hetzner\\.cloud/)([a-z0-9.-]{1,253}/)?${WORD}$`);
const LABEL_VALUE = new RegExp(`^(${WORD})?$`);

export function validLabels(labels?: Labels | null): Labels {
  const isValid = Object.entries(labels ?? {}).every(([key, value]) => LABEL_KEY.test(key) && LABEL_VALUE.test(value));
  return isValid ? (labels ?? {}) : refuseInput('labels');
}

export function matchesSelector(labels: Labels, selector: string): boolean {
  return (selector.match(/(?:[^,(]|\([^)]*\))+/g) ?? []).every((term) => {
    const parts = /^(!?)([\w./-]+)\s*(?:(==?|!=|\sin\b|\snotin\b)\s*\(?([^)]*)\)?)?$/.exec(term.trim());
    const [, not, key = '', operator, values = ''] = parts ?? refuseInput('label_selector');
    if (!operator) return key in labels !== Boolean(not);
    return values.split(',').some((value) => value.trim() === labels[key]) !== /!=|notin/.test(operator);
  });
}

export function paged<T>({ query }: Request, key: string, all: T[], describe: (entry: T) => object): Reply {
  const [page, per_page] = [Number(query.get('page')) || 1, Math.min(Number(query.get('per_page')) || 25, 50)];
  const last_page = Math.max(Math.ceil(all.length / per_page), 1);
  const neighbours = { previous_page: page > 1 ? page - 1 : null, next_page: page < last_page ? page + 1 : null };
  const pagination = { page, per_page, ...neighbours, last_page, total_entries: all.length };
  const entries = all.slice((page - 1) * per_page, page * per_page).map(describe);
  return { status: 200, body: { [key]: entries, meta: { pagination } } };
}
