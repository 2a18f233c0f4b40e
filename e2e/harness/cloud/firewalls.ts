import { isDeepStrictEqual } from 'node:util';
import type { Routes } from '../simulator.ts';
import type { SimulatedAction } from './actions.ts';
import { isRange } from './addresses.ts';
import type { Project, Rule, SimulatedFirewall, SimulatedServer, Subject } from './model.ts';
import { bodyOf, type Labels, matchesSelector, refuse, refuseInput } from './replies.ts';
import { Store } from './store.ts';

export interface FirewallRequest {
  name: string;
  labels?: Labels;
  rules?: Rule[];
  apply_to?: Subject[];
}

const MAX_RULES = 50;
const MAX_PER_SERVER = 5;

function validRules(rules: Rule[] = []): Rule[] {
  if (rules.length > MAX_RULES) refuseInput('rules');
  return rules.map((rule) => {
    const { direction, protocol, port = null, description = null, source_ips = [], destination_ips = [] } = rule;
    const [ranges, unused] = direction === 'in' ? [source_ips, destination_ips] : [destination_ips, source_ips];
    if (ranges.length === 0 || ranges.length > 100 || unused.length > 0 || !ranges.every(isRange)) refuseInput('rules');
    if ((port !== null) !== ['tcp', 'udp'].includes(protocol)) refuseInput('rules');
    return { direction, protocol, port, description, source_ips, destination_ips };
  });
}

/** Hetzner passes over a server with no public interface when a selector matches it. */
function covers({ server, label_selector }: Subject, { id, labels, ipv4, ipv6Net }: SimulatedServer): boolean {
  return label_selector
    ? Boolean(ipv4 ?? ipv6Net) && matchesSelector(labels, label_selector.selector)
    : server?.id === id;
}

export class Firewalls extends Store<SimulatedFirewall> {
  protected readonly singular = 'firewall';
  readonly #cloud: Project;

  constructor(cloud: Project) {
    super();
    this.#cloud = cloud;
  }

  add(request: FirewallRequest): SimulatedFirewall {
    const firewall = { ...this.identity(request), rules: validRules(request.rules), applied_to: [] };
    return this.keep({ ...firewall, applied_to: this.#validSubjects(firewall, request.apply_to) });
  }

  /** The firewalls that guard a server. */
  on(server: SimulatedServer): SimulatedFirewall[] {
    return this.list.filter(({ applied_to }) => applied_to.some((subject) => covers(subject, server)));
  }

  forgetServer({ id }: SimulatedServer): void {
    for (const firewall of this.list)
      firewall.applied_to = firewall.applied_to.filter(({ server }) => server?.id !== id);
  }

  override describe(firewall: SimulatedFirewall): object {
    const applied_to = firewall.applied_to.map((subject) => {
      if (!subject.label_selector) return subject;
      const covered = this.#cloud.servers.list.filter((server) => covers(subject, server));
      return { ...subject, applied_to_resources: covered.map(({ id }) => ({ type: 'server', server: { id } })) };
    });
    return { ...firewall, applied_to };
  }

  override get routes(): Routes {
    const run = (
      command: string,
      firewall: SimulatedFirewall,
      changes: object,
      half?: () => unknown,
    ): { actions: SimulatedAction[] } => ({
      actions: [
        this.#cloud.actions.run(command, 'firewall', firewall, { all: () => Object.assign(firewall, changes), half })
          .action,
      ],
    });
    return {
      ...super.routes,
      'POST /firewalls': (request) => {
        const firewall = this.add(bodyOf(request));
        const start = (command: string, undone: Partial<SimulatedFirewall>): SimulatedAction =>
          this.#cloud.actions.start(command, 'firewall', firewall, { nothing: () => Object.assign(firewall, undone) });
        const actions = [start('set_firewall_rules', { rules: [] })];
        if (firewall.applied_to.length > 0) actions.push(start('apply_firewall', { applied_to: [] }));
        return this.reply(201, firewall, { actions });
      },
      'DELETE /firewalls/{}': (_request, id) => {
        if (this.find(id).applied_to.length > 0) refuse(422, 'resource_in_use');
        this.all.delete(Number(id));
        return { status: 204 };
      },
      ...this.verbs({
        set_rules: (firewall, { rules }: FirewallRequest) =>
          run('set_firewall_rules', firewall, { rules: validRules(rules) }, () =>
            Object.assign(firewall, { rules: [] }),
          ),
        apply_to_resources: (firewall, { apply_to }: FirewallRequest) =>
          run('apply_firewall', firewall, {
            applied_to: [...firewall.applied_to, ...this.#validSubjects(firewall, apply_to)],
          }),
        remove_from_resources: (firewall, { remove_from }: { remove_from: Subject[] }) => {
          const applied_to = firewall.applied_to.filter(
            (kept) => !remove_from.some((gone) => isDeepStrictEqual(kept, gone)),
          );
          if (applied_to.length + remove_from.length > firewall.applied_to.length)
            refuse(422, 'firewall_resource_not_found');
          return run('remove_firewall', firewall, { applied_to });
        },
      }),
    };
  }

  #validSubjects({ applied_to }: SimulatedFirewall, subjects: Subject[] = []): Subject[] {
    for (const subject of subjects) {
      if (applied_to.some((other) => isDeepStrictEqual(other, subject))) refuse(422, 'firewall_already_applied');
      if (!subject.server) continue;
      const server = this.#cloud.servers.find(subject.server.id);
      if (!server.ipv4 && !server.ipv6Net) refuse(422, 'private_net_only_server');
      if (this.on(server).length >= MAX_PER_SERVER) refuse(403, 'resource_limit_exceeded');
    }
    return subjects;
  }
}
