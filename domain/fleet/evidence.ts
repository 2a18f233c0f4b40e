import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { PriceList } from '../../hetzner/cloud/pricing.ts';
import type { CloudResource } from '../ownership/lifecycle.ts';
import type { Item } from './items.ts';
import type { Listed, Objects } from './owners.ts';

// What a survey reads, and what it gives.

/** What one token sees. Several tokens may see the same project. */
export interface Listing {
  /** Where the token is. */
  project: string;
  /** Those that use the token. */
  clusters: HetznerCluster[];
  listed: Listed[];
  prices?: PriceList;
}

export interface Evidence extends Objects {
  listings: Listing[];
  hetznerClusters: HetznerCluster[];
  /** The one namespace whose objects were read. Undefined if all were. */
  onlyNamespace?: string;
  /** The clusters, as an item names them, of which the user has confirmed that no management cluster runs them. */
  deleted?: string[];
}

export interface Surveyed {
  item: Item;
  resource: CloudResource;
  /** Its cluster, if that is here and has a token that sees it. Labels alone would let any project's owner pose. */
  cluster?: HetznerCluster;
  /** All clusters whose token sees it. */
  neighbours: HetznerCluster[];
}
