import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ROBOT_LOGIN_ANNOTATION } from '../../api/vswitch.ts';
import type { RobotAccount } from '../../hetzner/robot/account.ts';
import { setEntry } from '../../operator/objects.ts';
import { Stalled } from '../../operator/outcomes.ts';

// In another account the vSwitch looks gone, and Robot does not say which account a login is for. But a webservice
// user never changes its account, so "not found" is true under the login that has seen the vSwitch.

export function noteLogin(draft: HetznerCluster, { loginDigest }: RobotAccount): void {
  setEntry(draft, 'annotations', ROBOT_LOGIN_ANNOTATION, loginDigest);
}

/** Call it before believing that Robot does not have the cluster's vSwitch. */
export function assertSameAccount({ metadata }: HetznerCluster, { loginDigest }: RobotAccount): void {
  if ((metadata.annotations?.[ROBOT_LOGIN_ANNOTATION] ?? loginDigest) === loginDigest) return;
  const cause = "The Robot login has changed, and nothing shows that it is for the account of the cluster's vSwitch";
  const remedy = `restore the earlier login or, if this is the right account, remove the annotation ${ROBOT_LOGIN_ANNOTATION}`;
  throw new Stalled('WrongRobotAccount', `${cause}: ${remedy}`);
}
