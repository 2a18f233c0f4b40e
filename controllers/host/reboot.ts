import { nextRebootStep, type Reboot, type RebootMethod, type RebootOffer } from '../../domain/hosts/reboot-ladder.ts';
import { obstaclesIn } from '../../domain/hosts/robot-firewall.ts';
import { HetznerError, isRefusal, mayHaveActed, Refused } from '../../hetzner/errors.ts';
import { rebootOver, type Shell } from '../../hetzner/host-shell.ts';
import { RobotKeepsFailing } from '../../hetzner/robot/backoff.ts';
import type { HostScope } from './scope.ts';
import { unlessOutOfReach } from './shells.ts';

const METHOD_NAMES = { ssh: 'SSH', power: 'Power', 'power-again': 'Power', sw: 'Software', hw: 'Hardware' };
const SWITCHED_ON = 'Switched on, since it was shut off';
const EVENT_MESSAGES = {
  ssh: 'Rebooted over SSH',
  power: SWITCHED_ON,
  'power-again': SWITCHED_ON,
  sw: "Rebooted by Robot's software reset",
  hw: "Rebooted by Robot's hardware reset",
};

interface RebootRequest {
  /** A shell for each system that may be running now. */
  shells: (Shell | undefined)[];
  /** Runs before each try, to decide what the server will boot. */
  prepare?: () => Promise<void>;
  /** For a running node, a reboot that may have been sent counts as sent. */
  isInService?: boolean;
}

/** Every way to reboot has been tried. */
export class RebootsExhausted extends Error {}

/** Tries ever harder ways to reboot, until one has been sent or the last one still has time to work. */
export async function rebootWhenDue(host: HostScope, request: RebootRequest): Promise<void> {
  const { state, reboot, spec, settings } = host;
  const { clock } = host.scope;
  const { client } = await host.robot();
  const policy = { timeoutMs: settings.rebootTimeoutMs, isInService: request.isInService ?? false };
  const offer: RebootOffer = {
    hasShell: request.shells.some(Boolean),
    resetTypes: state.rebootTypes?.length ? state.rebootTypes : undefined,
    wasJustSwitchedOn: client.wasSwitchedOnJustNow(spec.serverID),
    failed: [],
  };
  let refusal: Refused | undefined;
  for (;;) {
    const step = nextRebootStep(state, clock, offer, policy);
    if (step === 'wait') return;
    host.assertNotInMaintenance();
    if (step === 'give up') return giveUp(host, reboot, refusal);
    if (step === 'ask Robot') {
      const { types, isOff } = await client.resetOptions(spec.serverID);
      Object.assign(offer, { resetTypes: offer.resetTypes ?? types, isOff });
      host.stageState({ rebootTypes: offer.resetTypes });
      continue;
    }
    await host.beforeOutsideWrite({
      rebootMethod: step,
      rebootTriggeredAt: policy.isInService ? clock.stamp() : undefined,
    });
    await request.prepare?.();
    const result = step === 'ssh' ? await sendOverSsh(request) : await sendThroughRobot(host, step);
    if (result === 'sent') return noteSent(host, step, policy.isInService);
    if (result instanceof Refused) refusal = result;
    Object.assign(offer, { failed: [...offer.failed, step], isOff: undefined });
  }
}

async function giveUp(host: HostScope, { method, sentAt }: Reboot, refusal?: Refused): Promise<never> {
  if (refusal) {
    // The stored list of resets is out of date, so the next attempt reads it again.
    await host.updateState({ rebootMethod: method, rebootTriggeredAt: sentAt, rebootTypes: undefined });
    throw new RebootsExhausted(`The server cannot be reset. ${refusal.message}`);
  }
  const resets = host.state.rebootTypes?.filter((type) => type === 'sw' || type === 'hw').join(' and ');
  const failure = resets
    ? `The server did not come up, even after Robot's reset (${resets})`
    : 'Robot offers no automatic reset for the server';
  throw new RebootsExhausted(failure + (sentAt ? await causesOfSilence(host) : ''));
}

function noteSent(host: HostScope, method: RebootMethod, isInService: boolean): void {
  const isConfirmed = isInService && method !== 'ssh';
  host.afterOutsideWrite({ rebootTriggeredAt: host.scope.clock.stamp(), ...(isConfirmed && { rebooted: true }) });
  const state = host.provisioningState.replaceAll(/(?:^|-)(.)/g, (_match, letter: string) => letter.toUpperCase());
  host.scope.event(`RebootBMServerVia${METHOD_NAMES[method]}ProvisioningState${state}`, EVENT_MESSAGES[method]);
}

async function sendOverSsh({ shells }: RebootRequest): Promise<'sent' | 'not sent'> {
  for (const shell of shells) {
    if (shell && (await rebootOver(shell).then(() => true, unlessOutOfReach))) return 'sent';
  }
  return 'not sent';
}

/** Gives Robot's refusal if the server has no such reset. */
async function sendThroughRobot(
  host: HostScope,
  method: Exclude<RebootMethod, 'ssh'>,
): Promise<'sent' | 'not sent' | Refused> {
  const { client } = await host.robot();
  const { serverID, status } = host.spec;
  try {
    if (method === 'sw' || method === 'hw') await client.reset(serverID, method);
    // A second press would switch the server off, so the press is stored as sent before it is sent.
    else if (
      !(await client.switchOn(serverID, () => host.beforeOutsideWrite({ rebootTriggeredAt: host.scope.clock.stamp() })))
    )
      return 'not sent';
    return 'sent';
  } catch (error) {
    const isResetBroken = error instanceof RobotKeepsFailing && !error.isOutage;
    if (method === 'sw' && isResetBroken && status?.rebootTypes?.includes('hw')) return 'not sent';
    if (!mayHaveActed(error)) await host.updateState({ rebootTriggeredAt: undefined });
    if (isRefusal(error, 'RESET_NOT_AVAILABLE', 'INVALID_INPUT')) return error;
    throw error;
  }
}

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
  const { ipv4, sshSpec } = host.state;
  const firewall = await (await host.robot()).client.getFirewall(host.spec.serverID);
  if (!firewall || !ipv4) return undefined;
  const isBootingInstalled = ['ensure-provisioned', 'provisioned', 'booting-after-repair'].includes(
    host.lifecycleState,
  );
  const sshPort = isBootingInstalled && sshSpec ? sshSpec.portAfterInstallImage : host.settings.rescueSshPort;
  const vSwitchRange = host.cluster.status?.vSwitch?.onLinkRange;
  const obstacles = obstaclesIn(firewall, { ipv4, sshPorts: [sshPort], vSwitchRange });
  if (obstacles.length === 0) return undefined;
  const findings = obstacles.map(({ effect, remedy }) => `${effect} (${remedy})`);
  return `Robot's firewall is active on the server, and ${findings.join('; ')}`;
}
