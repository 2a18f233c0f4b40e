import { type Static, Type } from 'typebox';
import { nullable } from '../validation.ts';
import { Collection, type Connection, type Labels, resourceFields } from './collection.ts';
import { kindOf } from './kind.ts';

const rule = Type.Object({
  direction: Type.String(),
  protocol: Type.String(),
  port: Type.Optional(nullable(Type.String())),
  source_ips: Type.Array(Type.String()),
  destination_ips: Type.Array(Type.String()),
  description: Type.Optional(nullable(Type.String())),
});
const subject = Type.Object({
  type: Type.String(),
  server: Type.Optional(Type.Object({ id: Type.Integer() })),
  label_selector: Type.Optional(Type.Object({ selector: Type.String() })),
});
const firewall = Type.Object({
  ...resourceFields,
  created: Type.Optional(Type.String()),
  rules: Type.Array(rule),
  applied_to: Type.Array(subject),
});
export type FirewallRule = Static<typeof rule>;
/** A server, or all servers that a label selector matches. */
export type FirewallSubject = Static<typeof subject>;
export type Firewall = Static<typeof firewall>;
const KIND = kindOf('firewall', firewall);

export interface FirewallRequest {
  name: string;
  labels: Labels;
  rules: FirewallRule[];
  apply_to?: FirewallSubject[];
}

export class Firewalls extends Collection<Firewall> {
  constructor(connection: Connection) {
    super(connection, KIND);
  }

  create(request: FirewallRequest): Promise<Firewall> {
    return this.postAndWait(request);
  }

  /** Replaces all rules. */
  setRules(id: number, rules: FirewallRule[]): Promise<Firewall> {
    return this.act(id, 'set_rules', { rules });
  }

  applyTo(id: number, subjects: FirewallSubject[]): Promise<Firewall> {
    return this.act(id, 'apply_to_resources', { apply_to: subjects });
  }

  removeFrom(id: number, subjects: FirewallSubject[]): Promise<Firewall> {
    return this.act(id, 'remove_from_resources', { remove_from: subjects });
  }
}
