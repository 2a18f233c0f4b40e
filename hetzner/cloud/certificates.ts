import { type Static, Type } from 'typebox';
import { nullable } from '../validation.ts';
import { Collection, type Connection, type Labels, resourceFields } from './collection.ts';
import { kindOf } from './kind.ts';

const certificate = Type.Object({
  ...resourceFields,
  created: Type.Optional(Type.String()),
  domain_names: Type.Array(Type.String()),
  /** Only a managed certificate has one. */
  status: Type.Optional(nullable(Type.Object({ issuance: Type.Optional(Type.String()) }))),
});
export type Certificate = Static<typeof certificate>;
const KIND = kindOf('certificate', certificate);

export class Certificates extends Collection<Certificate> {
  constructor(connection: Connection) {
    super(connection, KIND);
  }

  /** Issuing takes minutes, and is not waited for: `status.issuance` tells. */
  async createManaged(request: { name: string; labels: Labels; domain_names: string[] }): Promise<Certificate> {
    const managed = { ...request, type: 'managed' };
    return (await this.post(managed)).entry;
  }
}
