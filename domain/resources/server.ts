import type { Server } from '../../hetzner/cloud/servers.ts';
import type { RegisteredKind } from './kind.ts';

/** An HCloudMachine's server. The machine reports on it, and has deleted it before the cluster's deletion begins. */
export const SERVER: RegisteredKind<Server> = {
  noun: 'server',
  collection: ({ servers }) => servers,
  events: {},
  isUsedBy: () => false,
  onClusterDeletion: async () => {},
};
