import { stringify } from 'yaml';
import gatewayScript from './scripts/nat-gateway.sh';

// What makes Hetzner's stock image a NAT gateway. It needs no download, and holds no secret.

export const GATEWAY_IMAGE = 'ubuntu-24.04';
/** A working gateway refuses `outside` to the internet, and `inside` to its own network. It drops all else. */
export const PROBE_PORTS = { outside: 9098, inside: 9099 };

const SCRIPT = '/usr/local/sbin/nat-gateway';
/** While it exists the gateway forwards, but fails its probes, so that the route leaves it. */
const DRAIN_FILE = '/run/nat-gateway-draining';
/** Longer than the operator takes to move the route. */
const DRAIN_SECONDS = 60;

const GATEWAY_UNIT = `[Unit]
Description=NAT gateway
# With them, a unit that comes before the network would be in a cycle with cloud-init.
DefaultDependencies=no
After=local-fs.target systemd-sysctl.service
Wants=network-pre.target
Before=network-pre.target shutdown.target
Conflicts=shutdown.target
StartLimitIntervalSec=0

[Service]
ExecStart=${SCRIPT} ${PROBE_PORTS.outside} ${PROBE_PORTS.inside} ${DRAIN_FILE}
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
`;

const REBOOT_UNIT = `[Unit]
Description=Reboot for security updates, once the default route has moved
ConditionPathExists=/run/reboot-required

[Service]
Type=oneshot
ExecStart=touch ${DRAIN_FILE}
ExecStart=sleep ${DRAIN_SECONDS}
ExecStart=systemctl --no-block reboot
`;

function rebootTimer(hour: number): string {
  return `[Timer]\nOnCalendar=*-*-* ${hour}:00 UTC\n\n[Install]\nWantedBy=timers.target\n`;
}

/** cloud-config. If an update needs a reboot, the gateway does it at `rebootHour`, UTC. */
export function gatewayUserData(rebootHour: number): string {
  const files = {
    '/etc/systemd/system/nat-gateway.service': GATEWAY_UNIT,
    '/etc/systemd/system/nat-gateway-reboot.service': REBOOT_UNIT,
    '/etc/systemd/system/nat-gateway-reboot.timer': rebootTimer(rebootHour),
    '/etc/apt/apt.conf.d/20auto-upgrades':
      'APT::Periodic::Update-Package-Lists "1";\nAPT::Periodic::Unattended-Upgrade "1";\n',
    // A small server would track only 65,536 connections.
    '/etc/modprobe.d/nat-gateway.conf': 'options nf_conntrack hashsize=262144\n',
  };
  const config = {
    write_files: [
      { path: SCRIPT, permissions: '0755', content: gatewayScript },
      ...Object.entries(files).map(([path, content]) => ({ path, content })),
    ],
    runcmd: [
      ['systemctl', 'daemon-reload'],
      ['systemctl', 'enable', '--now', 'nat-gateway.service', 'nat-gateway-reboot.timer'],
    ],
  };
  return `#cloud-config\n${stringify(config, { version: '1.1', lineWidth: 0 })}`;
}
