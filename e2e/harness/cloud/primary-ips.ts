import type { Routes } from '../simulator.ts';
import { nextLastingAddress } from './addresses.ts';
import { byIDOrName, LOCATIONS } from './catalogue.ts';
import type { SimulatedPrimaryIP, SimulatedServer } from './model.ts';
import { bodyOf, type Labels, refuse, refuseInput } from './replies.ts';
import { Store } from './store.ts';

export interface PrimaryIPRequest {
  name: string;
  labels?: Labels;
  type?: string;
  location?: string | number;
  auto_delete?: boolean;
}

/** A server's own IPv4 address is one too. Its IPv6 network is left out. */
export class PrimaryIPs extends Store<SimulatedPrimaryIP> {
  protected readonly singular = 'primary_ip';

  add({ type = 'ipv4', auto_delete = false, ...request }: PrimaryIPRequest, ip?: string): SimulatedPrimaryIP {
    if (!['ipv4', 'ipv6'].includes(type)) refuseInput('type');
    const location = byIDOrName(LOCATIONS, request.location) ?? refuseInput('location');
    const identity = this.identity(request);
    const address = ip ?? (type === 'ipv4' ? nextLastingAddress() : `2001:db8:1::${identity.id % 9999}:0/112`);
    const state = { assignee_id: null, blocked: false, protection: { delete: false } };
    return this.keep({ ...identity, type, ip: address, location, auto_delete, ...state });
  }

  /** The address that a new server asks for, if it can have it. */
  freeFor(id: number, location: SimulatedServer['location']): SimulatedPrimaryIP {
    const address = this.find(id);
    if (address.type !== 'ipv4') refuse(412, 'primary_ip_version_mismatch');
    if (address.assignee_id !== null) refuse(422, 'primary_ip_assigned');
    if (address.location.id !== location.id) refuse(422, 'primary_ip_datacenter_mismatch');
    return address;
  }

  forgetServer({ primaryIPID = 0 }: SimulatedServer): void {
    const address = this.all.get(primaryIPID);
    if (address?.auto_delete) this.all.delete(address.id);
    else if (address) address.assignee_id = null;
  }

  override describe(address: SimulatedPrimaryIP): object {
    // Hetzner has said "unassigned" for a free address since its description was published, which knows only "server".
    return { ...address, assignee_type: 'server', dns_ptr: [] };
  }

  override get routes(): Routes {
    const { 'PUT /primary_ips/{}': rename, ...reads } = super.routes;
    return {
      ...reads,
      'PUT /primary_ips/{}': (request, id) => {
        const address = this.find(id);
        address.auto_delete = bodyOf<PrimaryIPRequest>(request).auto_delete ?? address.auto_delete;
        return rename?.(request, id) ?? refuse(404, 'not_found');
      },
      'POST /primary_ips': (request) => this.reply(201, this.add({ type: '', ...bodyOf<PrimaryIPRequest>(request) })),
      'DELETE /primary_ips/{}': (_request, id) => {
        const address = this.deletable(id);
        if (address.assignee_id !== null) refuse(422, 'must_be_unassigned');
        this.all.delete(address.id);
        return { status: 204 };
      },
    };
  }
}
