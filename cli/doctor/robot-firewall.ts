import { isControlPlane } from '../../domain/clusters/owners.ts';
import { apiPortOf } from '../../domain/failover/setup.ts';
import { type Obstacle, obstaclesIn } from '../../domain/hosts/robot-firewall.ts';
import type { RobotClient } from '../../hetzner/robot/client.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { namesOf } from '../../operator/messages.ts';
import type { Examination } from './examination.ts';

const RESCUE_SSH_PORT = 22;

/** Hosts with the same obstacle share one finding. */
export async function checkFirewalls(exam: Examination, robot: RobotClient, servers: RobotServer[]): Promise<void> {
  const { hetznerCluster, hosts, dedicatedMachines } = exam.objects;
  const { spec, status } = hetznerCluster;
  const vSwitchRange = spec.vSwitch?.onLinkRange ?? spec.vSwitch?.ipRange ?? status?.vSwitch?.onLinkRange;
  const installedPorts = dedicatedMachines.flatMap(({ spec: { sshSpec } }) =>
    sshSpec && !sshSpec.noSSHAfterInstallImage ? sshSpec.portAfterInstallImage : [],
  );
  const sshPorts = [RESCUE_SSH_PORT, ...installedPorts];
  const address = spec.controlPlaneFailoverIP;
  const controlPlanes = dedicatedMachines.filter(isControlPlane).map(({ metadata }) => metadata.name);

  const findings = new Map<string, Obstacle & { names: string[] }>();
  let examined = 0;
  for (const host of hosts) {
    const ipv4 = servers.find(({ server_number }) => server_number === host.spec.serverID)?.server_ip;
    if (!ipv4) continue;
    examined++;
    const isCandidate = address && controlPlanes.includes(host.spec.consumerRef?.name ?? '');
    const failover = isCandidate ? { address, port: apiPortOf(hetznerCluster) } : undefined;
    const firewall = await robot.getFirewall(host.spec.serverID);
    for (const obstacle of firewall ? obstaclesIn(firewall, { ipv4, sshPorts, vSwitchRange, failover }) : []) {
      const names = [...(findings.get(obstacle.effect)?.names ?? []), host.metadata.name];
      findings.set(obstacle.effect, { ...obstacle, names });
    }
  }
  for (const { isCertain, effect, remedy, names } of findings.values()) {
    exam.note('Robot firewall', isCertain ? 'problem' : 'warning', `On ${namesOf(names)} it ${effect}`, remedy);
  }
  if (examined > 0 && findings.size === 0) {
    exam.note('Robot firewall', 'ok', 'On no host does it block SSH, the vSwitch or downloads');
  }
}
