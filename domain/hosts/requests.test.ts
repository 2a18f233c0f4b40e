import { REBOOT_ANNOTATION } from '../../api/names.ts';
import { fulfilRequest, noteRemovedRequests, requestOf, requestRemediationReboot } from './requests.ts';

const FIELDS = { 'f:metadata': { 'f:annotations': { [`f:${REBOOT_ANNOTATION}`]: {} } } };
const APPLIED = [{ operation: 'Apply', fieldsV1: FIELDS }];
const ANNOTATED = [{ operation: 'Update', fieldsV1: FIELDS }];
const CREATED = [{ operation: 'Update', fieldsV1: { ...FIELDS, 'f:spec': { '.': {} } } }];

function annotate(host, value, managedFields) {
  host.metadata = { annotations: value === undefined ? {} : { [REBOOT_ANNOTATION]: value }, managedFields };
}

const MOVES = {
  apply: (host, value) => annotate(host, value, APPLIED),
  annotate: (host, value) => annotate(host, value, ANNOTATED),
  restore: (host, value) => annotate(host, value, CREATED),
  remove: (host) => annotate(host, undefined, undefined),
  'lose-owners': (host) => delete host.metadata.managedFields,
  remediate: (host) => requestRemediationReboot(host, new Date().toISOString()),
};

test.each([
  ['apply a, apply a, apply b, apply a', [true, false, true, false]],
  ['annotate a, annotate a', [true, true]],
  ['apply a, remove, apply a, apply a', [true, false, true, false]],
  ['apply a, remove, annotate a, apply a', [true, false, true, true]],
  ['apply a, annotate b, apply a', [true, true, false]],
  ['apply a, lose-owners, apply a', [true, false, false]],
  ['annotate a, apply a', [true, true]],
  ['restore a, apply a, apply b', [true, false, true]],
  ['restore a, annotate a', [true, true]],
  ['apply a, restore a, apply a', [true, false, false]],
  ['apply a, remediate, apply a', [true, true, false]],
  ['apply false, remediate', [false, true]],
])('%s', (moves, expected) => {
  const host = { metadata: {}, spec: {} };
  const acted = moves.split(', ').map((move) => {
    const [name, value] = move.split(' ');
    MOVES[name](host, value);
    if (name === 'remediate' && host.metadata.annotations[REBOOT_ANNOTATION] === '') delete host.metadata.managedFields;
    noteRemovedRequests(host);
    const isAsked = requestOf(host, REBOOT_ANNOTATION) !== undefined;
    if (isAsked) fulfilRequest(host, REBOOT_ANNOTATION);
    noteRemovedRequests(host);
    return isAsked;
  });
  expect(acted).toEqual(expected);
});

test('the host state keeps a bounded number of values', () => {
  const host = { metadata: {}, spec: {} };
  for (let value = 0; value < 50; value++) {
    MOVES.apply(host, String(value));
    fulfilRequest(host, REBOOT_ANNOTATION);
  }
  expect(host.spec.status.fulfilledRequests.map(({ value }) => Number(value))).toEqual(
    Array.from({ length: 20 }, (_, index) => 30 + index),
  );
});
