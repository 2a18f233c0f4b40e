import type { VSwitch } from '../../hetzner/robot/schemas.ts';
import { Stalled } from '../../operator/outcomes.ts';

export function assertUsable(vSwitch: VSwitch | undefined, id: number): VSwitch {
  if (!vSwitch) {
    const cure = 'correct the credentials, or create the cluster again with the right spec.vSwitch.id';
    throw new Stalled('VSwitchNotFound', `The Robot account has no vSwitch ${id}: ${cure}`);
  }
  if (!vSwitch.cancelled) return vSwitch;
  const cure = 'withdraw the cancellation in Robot, or create the cluster again on another vSwitch';
  throw new Stalled('VSwitchCancelled', `vSwitch ${id} is cancelled: ${cure}`);
}
