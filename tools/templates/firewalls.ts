import clampMss from './clamp-mss.sh';
import nodeFirewall from './node-firewall.sh';

// Who may reach a node from outside. Each list is text, with commas between its items.

export interface Access {
  /** What pods may not reach. */
  metadataIP: string;
  /** Where the management cluster connects from. */
  operator: string;
  /** Who else may use SSH. */
  ssh: string;
  /** Open to all, on dedicated servers. */
  publicPorts: string;
}

export const METADATA_IP = '169.254.169.254';
/** The operator's address cannot be guessed, and a wrong one would lock it out. */
export const ANYWHERE = '0.0.0.0/0';

/** clusterctl fills these in. A blank stands for an empty list, since it takes an empty default for a required variable. */
export const ACCESS_VARIABLES: Access = {
  metadataIP: `\${METADATA_SERVICE_IP:=${METADATA_IP}}`,
  operator: `\${OPERATOR_SOURCE_RANGES:=${ANYWHERE}}`,
  ssh: '${SSH_SOURCE_RANGES:= }',
  publicPorts: '${HETZNER_PUBLIC_PORTS:= }',
};

export function cloudFirewall(name: string, appliesTo: string, port: number, sourceIPs: string | string[]): object {
  return { name, appliesTo, rules: [{ direction: 'in', protocol: 'tcp', port: String(port), sourceIPs }] };
}

/** Nodes and load balancers use the private network, which a cloud firewall does not filter. So it needs no other rule. */
export function nodesFirewall(sshSources: string | string[]): object {
  return cloudFirewall('nodes', 'All', 22, sshSources);
}

export interface NodeKind {
  servers: 'cloud' | 'dedicated';
  /** Of a control plane that has no load balancer. */
  failoverIP?: string;
  /** A cloud server with no public address, behind a NAT gateway. */
  isPrivate?: boolean;
}

export const CLOUD: NodeKind = { servers: 'cloud' };
export const PRIVATE: NodeKind = { ...CLOUD, isPrivate: true };
export const DEDICATED: NodeKind = { servers: 'dedicated' };

/** It runs before each start of the kubelet. */
export function nodeFirewallScript({ servers }: NodeKind): string {
  return servers === 'cloud' ? nodeFirewall : nodeFirewall + clampMss.replace('#!/bin/bash', '');
}

/** For node-firewall.sh. A cloud server's public interface is left to the cloud firewall, which changes with no rollout. */
export function nodeFirewallArguments({ servers, failoverIP }: NodeKind, access: Access): string {
  const lists = servers === 'dedicated' ? [access.operator, access.ssh, access.publicPorts] : [];
  return [access.metadataIP, ...lists, ...(failoverIP ? [failoverIP] : [])].map((word) => `'${word}'`).join(' ');
}
