import { expect, test } from '@jest/globals';
import { diskStateOf, isInspectionDue, lifecycleStateOf, withChanges } from './lifecycle.ts';

const NODE = { provisioningState: 'provisioned', isClean: false };

test.each([
  ['free', {}],
  ['inspecting', { provisioningState: 'inspecting', servicePhase: 'inspecting' }],
  ['registering', { provisioningState: 'registering' }],
  ['provisioned', NODE],
  ['in-repair', { servicePhase: 'repair' }],
  ['in-repair', { ...NODE, servicePhase: 'repair' }],
  ['inspecting-after-repair', { ...NODE, servicePhase: 'inspecting' }],
  ['rebuilding-after-repair', { ...NODE, servicePhase: 'rebuilding' }],
  ['booting-after-repair', { ...NODE, servicePhase: 'booting' }],
  ['deprovisioning', { provisioningState: 'deprovisioning', servicePhase: 'inspecting' }],
])('%s is stored as %j', (name, stored) => {
  expect(lifecycleStateOf(stored)).toBe(name);
});

test("a node's host shows as provisioned throughout a repair", () => {
  let state = NODE;
  for (const lifecycle of ['in-repair', 'inspecting-after-repair', 'booting-after-repair', 'provisioned']) {
    state = withChanges(state, { lifecycle });
    expect([lifecycleStateOf(state), state.provisioningState]).toEqual([lifecycle, 'provisioned']);
  }
  expect(state).toEqual(NODE);
});

test('a release keeps a repair and the inspection after it, but not the boot after that', () => {
  const released = (servicePhase) => withChanges({ ...NODE, servicePhase }, { lifecycle: 'deprovisioning' });
  expect(lifecycleStateOf(released('repair'))).toBe('in-repair');
  expect(isInspectionDue(released('inspecting'))).toBe(true);
  expect(released('rebuilding').servicePhase).toBeUndefined();
  expect(released('booting').servicePhase).toBeUndefined();
});

test.each(['clean', 'dirty', 'clean-up-failed'])('disks that are %s read so from any earlier state', (disks) => {
  for (const stored of [{}, NODE, { ...NODE, isClean: true }, { ...NODE, isCleanUpGivenUp: true }]) {
    expect(diskStateOf(withChanges(stored, { disks }))).toBe(disks);
  }
});

test('clean disks are stored as such in a release, and not on a free host', () => {
  const releasing = withChanges({ provisioningState: 'registering' }, { lifecycle: 'deprovisioning' });
  expect(releasing).toEqual({ provisioningState: 'deprovisioning', isClean: true });
  expect(withChanges(releasing, { lifecycle: 'free' })).toEqual({});
});
