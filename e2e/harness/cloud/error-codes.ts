import type { Reply } from '../simulator.ts';
import { failure } from './replies.ts';

// The errors that Hetzner's description of the API lists, as status and code.

const OF_ANY_CALL = [
  '400 json_error',
  '401 unauthorized',
  '401 token_readonly',
  '403 forbidden',
  '403 maintenance',
  '403 resource_limit_exceeded',
  '404 not_found',
  '405 method_not_allowed',
  '409 uniqueness_error',
  '409 conflict',
  '410 deprecated_api_endpoint',
  '412 resource_unavailable',
  '422 invalid_input',
  '422 service_error',
  '422 unsupported_error',
  '423 locked',
  '423 protected',
  '429 rate_limit_exceeded',
  '500 server_error',
  '502 bad_gateway',
  '503 unavailable',
  '504 timeout',
];

const OF_A_TARGET = [
  '422 ip_not_owned',
  '422 load_balancer_not_attached_to_network',
  '422 resolve_cloud_private_targets_error',
  '422 resolve_cloud_public_targets_error',
  '422 target_already_defined',
];
const OF_AN_ATTACHMENT = ['422 ip_not_available', '422 no_subnet_available'];

const OF_ONE_CALL: Record<string, string[]> = {
  'POST /firewalls': ['422 server_already_added', '422 incompatible_network_type', '422 firewall_resource_not_found'],
  'DELETE /firewalls/{id}': ['422 resource_in_use'],
  'POST /firewalls/{id}/actions/apply_to_resources': [
    '404 firewall_resource_not_found',
    '422 firewall_already_applied',
    '422 incompatible_network_type',
    '422 private_net_only_server',
  ],
  'POST /firewalls/{id}/actions/remove_from_resources': [
    '404 firewall_resource_not_found',
    '422 firewall_managed_by_label_selector',
  ],
  'POST /load_balancers': ['412 source_port_already_used', ...OF_A_TARGET],
  'POST /load_balancers/{id}/actions/add_service': ['412 source_port_already_used'],
  'POST /load_balancers/{id}/actions/update_service': ['422 source_port_already_used'],
  'POST /load_balancers/{id}/actions/add_target': [
    '422 ip_not_in_vswitch_subnet',
    '422 ip_not_assigned_to_server',
    '422 load_balancer_public_interface_disabled',
    '422 network_has_no_vswitch_subnet',
    ...OF_A_TARGET,
  ],
  'POST /load_balancers/{id}/actions/attach_to_network': ['422 load_balancer_already_attached', ...OF_AN_ATTACHMENT],
  'POST /load_balancers/{id}/actions/change_type': ['422 invalid_load_balancer_type'],
  'POST /load_balancers/{id}/actions/disable_public_interface': [
    '422 load_balancer_not_attached_to_network',
    '422 targets_without_use_private_ip',
  ],
  'POST /primary_ips': ['422 server_not_stopped', '422 server_has_ipv4', '422 server_has_ipv6'],
  'DELETE /primary_ips/{id}': ['422 must_be_unassigned'],
  'POST /servers': [
    '412 primary_ip_version_mismatch',
    '422 placement_error',
    '422 primary_ip_assigned',
    '422 primary_ip_datacenter_mismatch',
  ],
  'POST /servers/{id}/actions/attach_to_network': [
    '422 server_already_attached',
    '422 networks_overlap',
    ...OF_AN_ATTACHMENT,
  ],
  'POST /volumes': ['422 no_space_left_in_location'],
};

/** A request as the description names it, such as `DELETE /servers/{id}`. */
export function callOf({ method, path }: { method: string; path: string }): string {
  return `${method} ${path.replace(/\/\d+/, '/{id}')}`;
}

/** Every error that a call may get, by code. */
export function documentedErrors(call: string): Map<string, Reply> {
  const errors = [...OF_ANY_CALL, ...(OF_ONE_CALL[call] ?? [])].map((error) => error.split(' '));
  return new Map(errors.map(([status, code = '']) => [code, failure(Number(status), code)]));
}
