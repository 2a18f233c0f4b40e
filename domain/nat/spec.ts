import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { ROLE_LABEL } from '../ownership/labels.ts';
import { isInLedger } from '../ownership/ledger.ts';

export type GatewaySpec = NonNullable<NonNullable<HetznerCluster['spec']['hcloudNetwork']>['natGateway']>;

/** The role label's value on gateways and their addresses. */
export const GATEWAY_ROLE = 'nat-gateway';
export const GATEWAY_LABELS = { [ROLE_LABEL]: GATEWAY_ROLE };
export const GATEWAY_TOPIC = 'nat-gateways';

/** Undefined unless gateways are enabled. */
export function gatewaySpecOf({ spec }: HetznerCluster): GatewaySpec | undefined {
  return spec.hcloudNetwork?.natGateway?.enabled ? spec.hcloudNetwork.natGateway : undefined;
}

/** Whether the cluster asks for gateways, or may still have some. */
export function usesGateways(cluster: HetznerCluster): boolean {
  return Boolean(gatewaySpecOf(cluster)) || isInLedger(cluster, GATEWAY_TOPIC) || isInLedger(cluster, 'default-route');
}

/** Any such cluster may have had gateways since the backup that it was restored from. */
export function hasNetwork({ spec }: HetznerCluster): boolean {
  return Boolean(spec.hcloudNetwork?.enabled);
}
