import type { Routes } from '../simulator.ts';
import type { Project } from './model.ts';
import { bodyOf, type Labels, refuse, refuseInput } from './replies.ts';
import { Store, type Stored } from './store.ts';

export interface SimulatedCertificate extends Stored {
  type: string;
  domain_names: string[];
  /** Of a managed one. It stays pending until a test says otherwise. */
  status: { issuance: string; renewal: string } | null;
}

export class Certificates extends Store<SimulatedCertificate> {
  protected readonly singular = 'certificate';
  readonly #cloud: Project;

  constructor(cloud: Project) {
    super();
    this.#cloud = cloud;
  }

  add({
    type = 'uploaded',
    domain_names = [],
    ...request
  }: {
    name: string;
    labels?: Labels;
    type?: string;
    domain_names?: string[];
  }): SimulatedCertificate {
    if (type === 'managed' && domain_names.length === 0) refuseInput('domain_names');
    const status = type === 'managed' ? { issuance: 'pending', renewal: 'unavailable' } : null;
    return this.keep({ ...this.identity(request), type, domain_names, status });
  }

  #usersOf({ id }: SimulatedCertificate): object[] {
    return this.#cloud.loadBalancers.list
      .filter(({ services }) => services.some(({ http }) => http?.certificates?.includes(id)))
      .map((balancer) => ({ id: balancer.id, type: 'load_balancer' }));
  }

  override describe(certificate: SimulatedCertificate): object {
    const unknown = { certificate: null, not_valid_before: null, not_valid_after: null, fingerprint: null };
    return { ...certificate, ...unknown, used_by: this.#usersOf(certificate) };
  }

  override get routes(): Routes {
    return {
      ...super.routes,
      'POST /certificates': (request) => {
        const certificate = this.add(bodyOf(request));
        return this.reply(201, certificate, {
          action: this.#cloud.actions.start('create_certificate', 'certificate', certificate, {}),
        });
      },
      'DELETE /certificates/{}': (_request, id) => {
        const certificate = this.find(id);
        if (this.#usersOf(certificate).length > 0) refuse(422, 'resource_in_use');
        this.all.delete(certificate.id);
        return { status: 204 };
      },
    };
  }
}
