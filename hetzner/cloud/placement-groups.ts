import { type Static, Type } from 'typebox';
import { Collection, type Connection, type Labels, resourceFields } from './collection.ts';
import { kindOf } from './kind.ts';

export const MAX_SERVERS_PER_GROUP = 10;

const placementGroup = Type.Object({
  ...resourceFields,
  created: Type.Optional(Type.String()),
  type: Type.String(),
  servers: Type.Array(Type.Integer()),
});
export type PlacementGroup = Static<typeof placementGroup>;
const KIND = kindOf('placement_group', placementGroup);

export class PlacementGroups extends Collection<PlacementGroup> {
  constructor(connection: Connection) {
    super(connection, KIND);
  }

  create(request: { name: string; labels: Labels; type: 'spread' }): Promise<PlacementGroup> {
    return this.postAndWait(request);
  }
}
