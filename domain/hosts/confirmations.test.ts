import { expect, test } from '@jest/globals';
import { WIPE_DISK_ANNOTATION } from '../../api/names.ts';
import { ManualClock } from '../../e2e/harness/manual-clock.ts';
import { confirmedUntil, dateConfirmations } from './confirmations.ts';
import { fulfilRequest, noteRemovedRequests } from './requests.ts';

const fieldsV1 = { 'f:metadata': { 'f:annotations': { [`f:${WIPE_DISK_ANNOTATION}`]: {} } } };
const OPERATIONS = { apply: 'Apply', annotate: 'Update' };

/** Whether each move leaves a valid confirmation, which then acts. The first move is part of the object's creation. */
function validAfter(moves, lastUpdated = '2026-02-01T00:00:00Z') {
  const metadata = { uid: 'new', creationTimestamp: '2026-01-01T00:00:00Z' };
  const host = { metadata, spec: { status: { lastUpdated } }, status: {} };
  return moves.split(', ').map((move) => {
    const [verb, value] = move.split(' ');
    host.metadata.annotations = value ? { [WIPE_DISK_ANNOTATION]: value } : {};
    host.metadata.managedFields = value && [{ operation: OPERATIONS[verb], fieldsV1 }];
    noteRemovedRequests(host);
    dateConfirmations(host, new ManualClock());
    host.status.annotationsRead = true;
    const isValid = confirmedUntil(host, WIPE_DISK_ANNOTATION) !== undefined;
    if (isValid) fulfilRequest(host, WIPE_DISK_ANNOTATION);
    return isValid;
  });
}

test.each([
  ['create, apply a', [false, true]],
  ['apply a, remove, apply a', [false, false, false]],
  ['apply a, annotate b, apply a', [false, true, false]],
  ['apply a, apply b, apply a', [false, true, false]],
  ['apply a, remove, annotate a', [false, false, true]],
])('a value that came with the host never counts when a sync brings it back: %s', (moves, expected) => {
  expect(validAfter(moves)).toEqual(expected);
});

test.each([
  ['create, apply a, apply b', [false, false, true]],
  ['create, annotate a', [false, true]],
])('the first value that a sync brings to a restored host may be old: %s', (moves, expected) => {
  expect(validAfter(moves, '2025-12-01T00:00:00Z')).toEqual(expected);
});
