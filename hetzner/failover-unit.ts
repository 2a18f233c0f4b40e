import { scriptFile } from './host-shell.ts';
import failoverScript from './scripts/failover-ip.sh';

// The systemd unit that configures a cluster's failover address on one of its control planes.

export interface FailoverAddress {
  address: string;
  /** The API server's. */
  port: number;
  /** It starts the cluster, and so needs the address before its API server runs. */
  isFirst: boolean;
}

export type File = [path: string, mode: string, text: string];

/** What to write to a system, and which of its systemd units to enable. */
export interface SystemSetup {
  files: File[];
  units: string[];
}

export const FAILOVER_UNIT = 'capi-hetzner-failover-ip.service';
const SCRIPT = '/etc/capi-hetzner/failover-ip';
const INTERVAL_SECONDS = 2;

/** The script forks once the first control plane has the address, which holds the bootstrap back until then. */
function unitText(address: string): string {
  return `[Unit]
Description=Failover address of the control plane
After=network.target
Before=cloud-final.service kubeadm.service kubelet.service
StartLimitIntervalSec=0

[Service]
Type=forking
ExecStart=${SCRIPT}
ExecStopPost=-/usr/bin/env ip address delete ${address}/32 dev lo
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
`;
}

/** The system needs bash, iproute2 and curl. */
export function failoverSetup(
  { address, port, isFirst }: FailoverAddress,
  intervalSeconds: number = INTERVAL_SECONDS,
): SystemSetup {
  const variables = {
    ADDRESS: address,
    PORT: String(port),
    IS_FIRST: isFirst ? 'yes' : '',
    INTERVAL: String(intervalSeconds),
  };
  return {
    files: [
      [SCRIPT, '755', scriptFile({ text: failoverScript, variables })],
      [`/etc/systemd/system/${FAILOVER_UNIT}`, '644', unitText(address)],
    ],
    units: [FAILOVER_UNIT],
  };
}
