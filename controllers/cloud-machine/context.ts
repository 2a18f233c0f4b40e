import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import type { Pass } from '../../operator/pass.ts';
import type { Settings } from '../shared/services.ts';

/** What every step of a pass over an HCloudMachine works with. */
export interface Context {
  pass: Pass<HCloudMachine>;
  cluster: HetznerCluster;
  project: CloudProject;
  settings: Settings;
}
