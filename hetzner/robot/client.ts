import { ignoring, mayHaveActed } from '../errors.ts';
import { checked } from '../validation.ts';
import { RobotKeepsFailing } from './backoff.ts';
import { failoverIPIn, fits, hostKeyIn, serverIn, vSwitchIn } from './replies.ts';
import * as schemas from './schemas.ts';
import type { RobotSession } from './session.ts';

/** How long Robot may take to notice that a server has been switched on. */
const POWER_LAG_MS = 60_000;
const UNUSABLE_RETRY_MS = 60_000;
/** Robot answers once it has switched a failover address, which according to Hetzner takes 40 to 60 s. */
const SWITCH_TIMEOUT_MS = 150_000;

/** Robot's calls, one method each. Undefined means that Robot said "no such thing", never that a call failed. */
export class RobotClient {
  readonly #session: RobotSession;
  readonly #switchedOnAt = new Map<number, number>();

  constructor(session: RobotSession) {
    this.#session = session;
  }

  /** An entry that cannot be read is left out, and its number goes to `onUnreadable`. A direct read says what is wrong. */
  async listServers(onUnreadable?: (number: number | undefined) => void): Promise<schemas.RobotServer[]> {
    // Robot answers 404 for an empty collection.
    const list = await this.#session.request('GET', '/server', schemas.serverList).catch(ignoring('SERVER_NOT_FOUND'));
    return (list ?? []).flatMap((entry) => {
      if (fits(schemas.serverReply, entry)) return serverIn(entry);
      onUnreadable?.(fits(schemas.numberedServer, entry) ? entry.server.server_number : undefined);
      return [];
    });
  }

  async getServer(number: number): Promise<schemas.RobotServer | undefined> {
    const reply = this.#session.request('GET', `/server/${number}`, schemas.serverReply);
    return reply.then(serverIn, ignoring('SERVER_NOT_FOUND'));
  }

  async renameServer(number: number, name: string): Promise<schemas.RobotServer> {
    return serverIn(
      await this.#session.request('POST', `/server/${number}`, schemas.serverReply, { server_name: name }),
    );
  }

  async resetOptions(number: number): Promise<{ types: string[]; isOff: boolean }> {
    const reply = this.#session.request('GET', `/reset/${number}`, schemas.resetReply);
    const { type = [], operating_status } = (await reply.catch(ignoring('RESET_NOT_AVAILABLE')))?.reset ?? {};
    return { types: [type].flat(), isOff: operating_status === 'shut off' };
  }

  async reset(number: number, type: 'sw' | 'hw'): Promise<void> {
    await this.#session.request('POST', `/reset/${number}`, schemas.anything, { type });
  }

  /** The power button toggles, so it is pressed only if Robot has just said that the server is off. */
  async switchOn(number: number, beforePress: () => Promise<void>): Promise<boolean> {
    if (!(await this.resetOptions(number)).isOff) return false;
    await beforePress();
    this.#switchedOnAt.set(number, this.#session.clock.now());
    await this.#session
      .request('POST', `/reset/${number}`, schemas.anything, { type: 'power' })
      .catch((error: unknown) => {
        if (!mayHaveActed(error)) this.#switchedOnAt.delete(number);
        throw error;
      });
    return true;
  }

  wasSwitchedOnJustNow(number: number): boolean {
    return this.#session.clock.now() - (this.#switchedOnAt.get(number) ?? 0) < POWER_LAG_MS;
  }

  /** For the next boot. It says nothing of what runs now. */
  async isRescueArmed(number: number): Promise<boolean> {
    return (await this.#session.request('GET', `/boot/${number}/rescue`, schemas.activationReply)).rescue.active;
  }

  /** The last rescue boot, with its host keys' fingerprints. Undefined before the first. */
  async lastRescue(number: number): Promise<{ bootTime: string; hostKeys: string[] } | undefined> {
    const reply = this.#session.request('GET', `/boot/${number}/rescue/last`, schemas.lastRescueReply);
    // Robot does not document which 404 it gives before the first, so each that it has for /boot counts.
    const last = (await reply.catch(ignoring('NOT_FOUND', 'SERVER_NOT_FOUND', 'BOOT_NOT_AVAILABLE')))?.rescue;
    return last && { bootTime: last.boot_time ?? '', hostKeys: last.host_key?.map(hostKeyIn) ?? [] };
  }

  async armRescue(number: number, keyFingerprint: string): Promise<void> {
    const form = { os: 'linux', authorized_key: [keyFingerprint] };
    await this.#session.request('POST', `/boot/${number}/rescue`, schemas.anything, form);
  }

  async disarmRescue(number: number): Promise<void> {
    await this.#session.request('DELETE', `/boot/${number}/rescue`, schemas.anything);
  }

  /** A key that cannot be read is left out. If it is ours, Robot refuses to store it twice. */
  async listKeys(): Promise<schemas.RobotKey[]> {
    const list = await this.#session.request('GET', '/key', schemas.list).catch(ignoring('NOT_FOUND'));
    const entries = list?.filter((entry) => fits(schemas.keyEntry, entry)) ?? [];
    return entries.map(({ key: { name, fingerprint } }) => ({ name: name ?? '', fingerprint }));
  }

  async addKey(name: string, publicKey: string): Promise<void> {
    await this.#session.request('POST', '/key', schemas.anything, { name, data: publicKey });
  }

  /** Undefined for a server whose switch port has none. */
  async getFirewall(number: number): Promise<schemas.Firewall | undefined> {
    const reply = this.#session.request('GET', `/firewall/${number}`, schemas.firewallReply);
    return (await reply.catch(ignoring('FIREWALL_NOT_AVAILABLE', 'FIREWALL_PORT_NOT_FOUND')))?.firewall;
  }

  /** An entry that cannot be read is left out. A direct read says what is wrong. */
  async listFailoverIPs(): Promise<schemas.FailoverIP[]> {
    const list = await this.#session.request('GET', '/failover', schemas.list).catch(ignoring('NOT_FOUND'));
    return (list ?? []).filter((entry) => fits(schemas.failoverReply, entry)).map(failoverIPIn);
  }

  getFailoverIP(ip: string): Promise<schemas.FailoverIP | undefined> {
    const reply = this.#session.request('GET', `/failover/${ip}`, schemas.failoverReply);
    return reply.then(failoverIPIn, ignoring('NOT_FOUND'));
  }

  /** To the server with this main address or, with none, nowhere. After a failure any routing may hold. */
  async routeFailoverIP(ip: string, serverIP: string | undefined): Promise<schemas.FailoverIP> {
    const [method, form] = serverIP ? ['POST', { active_server_ip: serverIP }] : ['DELETE', undefined];
    const path = `/failover/${ip}`;
    return failoverIPIn(await this.#session.request(method, path, schemas.failoverReply, form, SWITCH_TIMEOUT_MS));
  }

  /** Cancelled ones too, and no members. The entries of other names may be of any shape. */
  async findVSwitches(name: string): Promise<schemas.VSwitchSummary[]> {
    const list = await this.#session.request('GET', '/vswitch', schemas.list).catch(ignoring('NOT_FOUND'));
    const unusable = (problem: string): Error =>
      new RobotKeepsFailing(`Robot's entry for the vSwitch ${name} is unusable: ${problem}`, UNUSABLE_RETRY_MS);
    return (list ?? [])
      .filter((entry) => fits(schemas.named, entry) && entry.name === name)
      .map((entry) => checked(schemas.vSwitchSummary, entry, unusable));
  }

  getVSwitch(id: number): Promise<schemas.VSwitch | undefined> {
    return this.#session.request('GET', `/vswitch/${id}`, schemas.vSwitchReply).then(vSwitchIn, ignoring('NOT_FOUND'));
  }

  /** Gives its ID. */
  async createVSwitch(name: string, vlan: number): Promise<number> {
    return (await this.#session.request('POST', '/vswitch', schemas.identified, { name, vlan })).id;
  }

  async cancelVSwitch(id: number): Promise<void> {
    await this.#session.request('DELETE', `/vswitch/${id}`, schemas.anything, { cancellation_date: 'now' });
  }

  async addVSwitchMembers(id: number, numbers: number[]): Promise<void> {
    await this.#session.request('POST', `/vswitch/${id}/server`, schemas.anything, { server: numbers });
  }

  async removeVSwitchMembers(id: number, numbers: number[]): Promise<void> {
    await this.#session.request('DELETE', `/vswitch/${id}/server`, schemas.anything, { server: numbers });
  }
}
