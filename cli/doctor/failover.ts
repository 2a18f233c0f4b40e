import { FAILOVER_CONDITION } from '../../api/failover-ip.ts';
import { assertMayTake, assertSingleAddress } from '../../domain/failover/rights.ts';
import type { RobotClient } from '../../hetzner/robot/client.ts';
import type { Examination } from './examination.ts';

export const FAILOVER_CHECK = 'Failover IP';

/** Control planes are not probed from here: the operator must reach them, so its condition is reported instead. */
export async function checkFailoverIP(exam: Examination, robot: RobotClient): Promise<void> {
  const { hetznerCluster, hosts } = exam.objects;
  const address = hetznerCluster.spec.controlPlaneFailoverIP;
  if (!address) return;
  const found = assertSingleAddress(address, await robot.getFailoverIP(address));
  assertMayTake(hetznerCluster, found, hosts);
  const { routedTo } = found;
  const holder = routedTo && hosts.find(({ spec }) => spec.status?.ipv4 === routedTo)?.metadata.name;
  const where = routedTo ? `routed to ${routedTo}${holder ? `, host ${holder}` : ''}` : 'unrouted';
  exam.note(FAILOVER_CHECK, 'ok', `The account has ${address}, which is ${where}`);
  exam.relayCondition(FAILOVER_CHECK, hetznerCluster, FAILOVER_CONDITION);
}
