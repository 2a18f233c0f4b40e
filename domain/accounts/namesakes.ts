import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { namesakesOf } from '../ownership/labels.ts';
import type { Accounts } from './accounts.ts';

/** Whether a resource with CAPH's label alone may belong to a cluster of the same name in another namespace. */
export async function isContested(
  { scope, accounts }: { scope: BaseScope; accounts: Accounts },
  cluster: HetznerCluster,
  collectionOf: Parameters<Accounts['withAccessTo']>[2],
  id: number,
): Promise<boolean> {
  return (await accounts.withAccessTo(scope, namesakesOf(scope, cluster), collectionOf, id)).length > 0;
}
