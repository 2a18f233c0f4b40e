import { existsSync, readFileSync } from 'node:fs';
import { Ajv2020 } from 'ajv/dist/2020.js';
import type { Reply, Request } from '../simulator.ts';

// Holds the operator's requests and the simulator's replies against Hetzner's own description of the API.

const DESCRIPTION = '../shared/data/hcloud-openapi.json';
export const hasDescription = existsSync(DESCRIPTION);

interface Content {
  content?: { 'application/json': { schema: object } };
}

interface Operation {
  parameters?: { name: string }[];
  requestBody?: Content;
  responses: Record<string, Content>;
}

const ajv = new Ajv2020({ strict: false, validateFormats: false, validateSchema: false });
let paths: Record<string, Record<string, Operation>> | undefined;

function problemsOf(part: Content | undefined, data: unknown, extra?: object): string[] {
  const schema = part?.content?.['application/json'].schema;
  if (!schema) return data === undefined ? [] : ['has a body, but should have none'];
  const validate = ajv.compile(Object.assign(schema, extra));
  return validate(data) ? [] : [ajv.errorsText(validate.errors)];
}

function requestProblems({ parameters = [], requestBody }: Operation, { query, body }: Request): string[] {
  const unknown = [...query.keys()].filter((key) => !parameters.some(({ name }) => name === key));
  const inBody = problemsOf(requestBody, body ? JSON.parse(body) : undefined, { unevaluatedProperties: false });
  return [...unknown.map((key) => `has the unknown parameter ${key}`), ...inBody];
}

function replyProblems({ responses }: Operation, { status, body }: Reply): string[] {
  const described = responses[status] ?? responses[`${String(status)[0]}xx`];
  return described ? problemsOf(described, body && JSON.parse(JSON.stringify(body))) : [`has the status ${status}`];
}

/** Where an exchange departs from the description. Other clients' requests are not ours to judge. */
export function violationsOf(request: Request, reply: Reply): string[] {
  if (!hasDescription) return [];
  paths ??= JSON.parse(readFileSync(DESCRIPTION, 'utf8')).paths;
  const line = `${request.method} ${request.path}`;
  const operation = paths?.[request.path.replace(/\/\d+/, '/{id}')]?.[request.method.toLowerCase()];
  const isOurs = request.headers['user-agent'] === 'capi-hetzner';
  if (!operation) return isOurs ? [`${line} is not in the API`] : [];
  // Newer than the description.
  const isBalancerDeletion = line.startsWith('DELETE /load_balancers/') && reply.status === 201;
  return [
    ...(isOurs ? requestProblems(operation, request) : []).map((problem) => `${line}: the request ${problem}`),
    ...(isBalancerDeletion ? [] : replyProblems(operation, reply)).map((problem) => `${line}: the reply ${problem}`),
  ];
}
