import type { Routes } from '../simulator.ts';
import type { Project, SimulatedPlacementGroup } from './model.ts';
import { bodyOf, type Labels, refuse, refuseInput } from './replies.ts';
import { Store } from './store.ts';

const MAX_GROUPS = 50;

export class PlacementGroups extends Store<SimulatedPlacementGroup> {
  protected readonly singular = 'placement_group';
  readonly #cloud: Project;

  constructor(cloud: Project) {
    super();
    this.#cloud = cloud;
  }

  add({ type = 'spread', ...request }: { name: string; labels?: Labels; type?: string }): SimulatedPlacementGroup {
    if (type !== 'spread') refuseInput('type');
    if (this.all.size >= MAX_GROUPS) refuse(403, 'resource_limit_exceeded', 'placement group limit reached');
    return this.keep({ ...this.identity(request), type });
  }

  membersOf(group: SimulatedPlacementGroup): number[] {
    return this.#cloud.servers.list.filter(({ placementGroupID }) => placementGroupID === group.id).map(({ id }) => id);
  }

  override describe(group: SimulatedPlacementGroup): object {
    return { ...group, servers: this.membersOf(group) };
  }

  override get routes(): Routes {
    return {
      ...super.routes,
      'POST /placement_groups': (request) => this.reply(201, this.add(bodyOf(request))),
      'DELETE /placement_groups/{}': (_request, id) => {
        this.all.delete(this.find(id).id);
        return { status: 204 };
      },
    };
  }
}
