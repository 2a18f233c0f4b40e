import { ignoring } from '../errors.ts';
import * as replies from './schemas.ts';
import type { RobotSession } from './session.ts';

/** Robot's calls, one method each. Undefined means that Robot said "no such thing", never that a call failed. */
export class RobotClient {
  readonly #session: RobotSession;

  constructor(session: RobotSession) {
    this.#session = session;
  }

  async listServers(): Promise<replies.RobotServer[]> {
    // Robot answers 404 for an empty collection.
    const list = await this.#session.request('GET', '/server', replies.serverList).catch(ignoring('SERVER_NOT_FOUND'));
    return list?.map(({ server }) => server) ?? [];
  }

  async getServer(number: number): Promise<replies.RobotServer | undefined> {
    const reply = this.#session.request('GET', `/server/${number}`, replies.serverReply);
    return (await reply.catch(ignoring('SERVER_NOT_FOUND')))?.server;
  }

  async renameServer(number: number, name: string): Promise<replies.RobotServer> {
    return (await this.#session.request('POST', `/server/${number}`, replies.serverReply, { server_name: name }))
      .server;
  }

  async resetTypes(number: number): Promise<string[]> {
    const reply = this.#session.request('GET', `/reset/${number}`, replies.resetReply);
    return (await reply.catch(ignoring('RESET_NOT_AVAILABLE')))?.reset.type ?? [];
  }

  async reset(number: number, type: 'sw' | 'hw'): Promise<void> {
    await this.#session.request('POST', `/reset/${number}`, replies.anything, { type });
  }

  /** Whether rescue is armed for the next boot. It says nothing of what runs now. */
  async getRescue(number: number): Promise<replies.Rescue> {
    return (await this.#session.request('GET', `/boot/${number}/rescue`, replies.rescueReply)).rescue;
  }

  /** The last rescue boot, with its host keys' fingerprints. Undefined before the first. */
  async lastRescue(number: number): Promise<replies.Rescue | undefined> {
    const reply = this.#session.request('GET', `/boot/${number}/rescue/last`, replies.rescueReply);
    // Robot does not document which 404 it gives before the first, so each that it has for /boot counts.
    return (await reply.catch(ignoring('NOT_FOUND', 'SERVER_NOT_FOUND', 'BOOT_NOT_AVAILABLE')))?.rescue;
  }

  async armRescue(number: number, keyFingerprint: string): Promise<void> {
    const form = { os: 'linux', authorized_key: [keyFingerprint] };
    await this.#session.request('POST', `/boot/${number}/rescue`, replies.rescueReply, form);
  }

  async disarmRescue(number: number): Promise<void> {
    await this.#session.request('DELETE', `/boot/${number}/rescue`, replies.rescueReply);
  }

  async listKeys(): Promise<replies.RobotKey[]> {
    const list = await this.#session.request('GET', '/key', replies.keyList).catch(ignoring('NOT_FOUND'));
    return list?.map(({ key }) => key) ?? [];
  }

  async addKey(name: string, publicKey: string): Promise<replies.RobotKey> {
    return (await this.#session.request('POST', '/key', replies.keyReply, { name, data: publicKey })).key;
  }

  /** Cancelled ones too, and no members. */
  async listVSwitches(): Promise<replies.VSwitchSummary[]> {
    return (await this.#session.request('GET', '/vswitch', replies.vSwitchList).catch(ignoring('NOT_FOUND'))) ?? [];
  }

  getVSwitch(id: number): Promise<replies.VSwitch | undefined> {
    return this.#session.request('GET', `/vswitch/${id}`, replies.vSwitchReply).catch(ignoring('NOT_FOUND'));
  }

  createVSwitch(name: string, vlan: number): Promise<replies.VSwitch> {
    return this.#session.request('POST', '/vswitch', replies.vSwitchReply, { name, vlan });
  }

  async cancelVSwitch(id: number): Promise<void> {
    await this.#session.request('DELETE', `/vswitch/${id}`, replies.anything, { cancellation_date: 'now' });
  }

  async addVSwitchMembers(id: number, numbers: number[]): Promise<void> {
    await this.#session.request('POST', `/vswitch/${id}/server`, replies.anything, { server: numbers });
  }

  async removeVSwitchMembers(id: number, numbers: number[]): Promise<void> {
    await this.#session.request('DELETE', `/vswitch/${id}/server`, replies.anything, { server: numbers });
  }
}
