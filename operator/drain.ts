import type { KubeClient } from './client.ts';

interface NodePage {
  items: { spec?: { unschedulable?: boolean } }[];
  metadata: { continue?: string };
}

/**
 * Whether the cluster has one node, and that is cordoned. No replica can start elsewhere then, so the disruption budget
 * would hold the drain for ever, unless the pods turn unready. A failed request counts as no.
 */
export async function isOnlyNodeCordoned(client: KubeClient): Promise<boolean> {
  const page = await client.request<NodePage>({ url: '/api/v1/nodes', params: { limit: 1 } }).catch(() => undefined);
  return page?.items[0]?.spec?.unschedulable === true && !page.metadata.continue;
}
