import { obstaclesIn } from '../../domain/hosts/robot-firewall.ts';
import { HetznerError } from '../../hetzner/errors.ts';
import type { HostScope } from './scope.ts';

/** What Robot knows that may explain a server's silence, as sentences to append. Empty if Robot cannot be asked. */
export async function causesOfSilence(host: HostScope): Promise<string> {
  const causes = [await powerCause(host).catch(unlessRobotFails), await firewallCause(host).catch(unlessRobotFails)];
  return causes.map((cause) => (cause ? `. ${cause}` : '')).join('');
}

function unlessRobotFails(error: unknown): undefined {
  if (!(error instanceof HetznerError)) throw error;
}

async function powerCause(host: HostScope): Promise<string | undefined> {
  const { isOff } = await (await host.robot()).client.resetOptions(host.spec.serverID);
  return isOff ? 'Robot says that it is shut off: switch it on there, or ask Hetzner' : undefined;
}

async function firewallCause(host: HostScope): Promise<string | undefined> {
  const { ipv4, sshSpec } = host.record;
  const firewall = await (await host.robot()).client.getFirewall(host.spec.serverID);
  if (!firewall || !ipv4) return undefined;
  const isBootingInstalled = host.state === 'ensure-provisioned' || host.state === 'provisioned';
  const sshPort = isBootingInstalled && sshSpec ? sshSpec.portAfterInstallImage : host.settings.rescueSshPort;
  const vSwitchRange = host.cluster.status?.vSwitch?.onLinkRange;
  const obstacles = obstaclesIn(firewall, { ipv4, sshPorts: [sshPort], vSwitchRange });
  if (obstacles.length === 0) return undefined;
  const findings = obstacles.map(({ effect, cure }) => `${effect} (${cure})`);
  return `Robot's firewall is active on the server, and ${findings.join('; ')}`;
}
