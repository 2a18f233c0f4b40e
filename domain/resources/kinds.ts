import { API_LOAD_BALANCER } from './api-load-balancer.ts';
import { FIREWALL } from './firewall.ts';
import type { RegisteredKind } from './kind.ts';
import { NAT_GATEWAY } from './nat-gateway.ts';
import { NETWORK } from './network.ts';
import { PLACEMENT_GROUP } from './placement-group.ts';
import { PRIMARY_IP } from './primary-ip.ts';
import { SERVER } from './server.ts';
import { CERTIFICATE, SERVICE_LOAD_BALANCER } from './service-load-balancer.ts';
import { VOLUME } from './volume.ts';

/**
 * Every kind of Cloud resource that we own, each after those that it needs. A cluster is built in this order and
 * deleted in the reverse. The proof of a token's project, `doctor` and the reference of Events read this list too.
 */
export const CLOUD_KINDS: RegisteredKind[] = [
  NETWORK,
  API_LOAD_BALANCER,
  PLACEMENT_GROUP,
  FIREWALL,
  PRIMARY_IP,
  NAT_GATEWAY,
  SERVER,
  VOLUME,
  CERTIFICATE,
  SERVICE_LOAD_BALANCER,
];
