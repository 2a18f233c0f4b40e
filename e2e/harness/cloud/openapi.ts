import { existsSync, readFileSync } from 'node:fs';
import { Ajv2020 } from 'ajv/dist/2020.js';
import type { Reply, Request } from '../simulator.ts';
import { callOf } from './error-codes.ts';

// Holds the operator's requests and the simulator's replies against Hetzner's own description of the API.

const DESCRIPTION = process.env.HCLOUD_OPENAPI ?? '../shared/data/hcloud-openapi.json';
export const hasDescription = existsSync(DESCRIPTION);

interface Content {
  content?: { 'application/json': { schema: object } };
}

interface Operation {
  description?: string;
  parameters?: { name: string }[];
  requestBody?: Content;
  responses: Record<string, Content>;
}

const ajv = new Ajv2020({ strict: false, validateFormats: false, validateSchema: false });
let whole: { info: { description: string }; paths: Record<string, Record<string, Operation>> } | undefined;

function description(): NonNullable<typeof whole> {
  whole ??= JSON.parse(readFileSync(DESCRIPTION, 'utf8')) as NonNullable<typeof whole>;
  return whole;
}

/** What it says of the API as a whole. */
export function introduction(): string {
  return description().info.description;
}

/** The description of a call, such as `DELETE /servers/{id}`. */
export function operationOf(call: string): Operation | undefined {
  const [method = '', path = ''] = call.split(' ');
  return description().paths[path]?.[method.toLowerCase()];
}

/** The description types these as text, but its prose takes an ID too, which Hetzner's CLI sends as a number. */
function withIDsAsText(key: string, value: unknown): unknown {
  if (key === 'ssh_keys' && Array.isArray(value)) return value.map(String);
  return key === 'image' ? String(value) : value;
}

function problemsOf(part: Content | undefined, data: unknown, extra?: object): string[] {
  const schema = part?.content?.['application/json'].schema;
  if (!schema) return data === undefined ? [] : ['has a body, but should have none'];
  const validate = ajv.compile(Object.assign(schema, extra));
  return validate(data) ? [] : [ajv.errorsText(validate.errors)];
}

function requestProblems({ parameters = [], requestBody }: Operation, { path, query, body }: Request): string[] {
  const unknown = [...query.keys()].filter((key) => !parameters.some(({ name }) => name === key));
  const data = body ? JSON.parse(body, path === '/servers' ? withIDsAsText : undefined) : undefined;
  const inBody = problemsOf(requestBody, data, { unevaluatedProperties: false });
  return [...unknown.map((key) => `has the unknown parameter ${key}`), ...inBody];
}

function replyProblems({ responses }: Operation, { status, body }: Reply): string[] {
  const described = responses[status] ?? responses[`${String(status)[0]}xx`];
  return described ? problemsOf(described, body && JSON.parse(JSON.stringify(body))) : [`has the status ${status}`];
}

/** Where an exchange departs from the description. Other clients' requests are not ours to judge. */
export function violationsOf(request: Request, reply: Reply): string[] {
  if (!hasDescription) return [];
  const line = `${request.method} ${request.path}`;
  const operation = operationOf(callOf(request));
  const isOurs = request.headers['user-agent'] === 'capi-hetzner';
  if (!operation) return isOurs ? [`${line} is not in the API`] : [];
  // Newer than the description.
  const isLoadBalancerDeletion = line.startsWith('DELETE /load_balancers/') && reply.status === 201;
  return [
    ...(isOurs ? requestProblems(operation, request) : []).map((problem) => `${line}: the request ${problem}`),
    ...(isLoadBalancerDeletion ? [] : replyProblems(operation, reply)).map(
      (problem) => `${line}: the reply ${problem}`,
    ),
  ];
}
