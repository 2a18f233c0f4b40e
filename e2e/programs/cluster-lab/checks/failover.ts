import assert from 'node:assert/strict';
import { FAILOVER_UNIT } from '../../../../hetzner/failover-unit.ts';
import { CLUSTER } from '../../../harness/manifests.ts';
import { FAILOVER_IP } from '../addresses.ts';
import { addressOf, isControlPlane, type LabCluster } from '../cluster.ts';
import { askApi, describe, outagesIn, probe, secondsOf } from '../probes.ts';
import { rollOut } from './upgrade.ts';

/** The least that Hetzner gives for a switch. */
export const SWITCH_SECONDS = 40;
/** The manual says that a rollout can take the endpoint down for as long as a switch takes. */
const MAX_OUTAGE_SECONDS = SWITCH_SECONDS + 5;

/** Each control plane is ready to take the address, and it is routed to one of them. */
async function untilAllCanHold(cluster: LabCluster): Promise<void> {
  const controlPlanes = (await cluster.nodes()).filter(isControlPlane);
  const script = `systemctl is-active ${FAILOVER_UNIT}; ip address show lo | grep ' ${FAILOVER_IP}/32'`;
  for (const node of controlPlanes) {
    await cluster.until(`the address on ${node.metadata.name}`, () => cluster.containerOf(node).run(script), 2);
  }
  const holder = cluster.tenant.robot.failoverIPs.all.get(FAILOVER_IP)?.routedTo;
  assert(controlPlanes.some((node) => addressOf(node, 'ExternalIP') === holder));
}

/** Check 8. */
export async function survivesRollout(cluster: LabCluster): Promise<void> {
  assert.equal(new URL(cluster.workload.client.connection.server).hostname, FAILOVER_IP);
  await untilAllCanHold(cluster);
  const history = cluster.tenant.robot.failoverIPs.all.get(FAILOVER_IP)?.history ?? [];
  const earlierMoves = history.length;
  const patch = JSON.stringify({ spec: { rollout: { after: new Date().toISOString().replace(/\.\d+/, '') } } });
  const stop = probe(() => askApi(cluster));
  const commands = `kubectl patch kubeadmcontrolplane ${CLUSTER}-control-plane --type merge -p '${patch}'`;
  const failure = await rollOut(cluster, 'control planes', commands).catch((error: Error) => error);
  const tally = await stop();
  const moves = history.length - earlierMoves;
  cluster.found(`Moves of the address in the rollout: ${moves}, of ${SWITCH_SECONDS} s each`);
  cluster.found(describe('the API', tally));
  if (failure) throw failure;

  await untilAllCanHold(cluster);
  await askApi(cluster);
  assert(moves > 0);
  const down = outagesIn(tally).reduce((sum, outage) => sum + secondsOf(outage), 0);
  assert(down <= moves * MAX_OUTAGE_SECONDS, `The endpoint was down for ${down} s, longer than the switches took`);
}
