import { type Command, Option } from 'commander';
import type { BindAddress } from '../operator/endpoints.ts';
import { parseBindAddress, parseBoolean, parseCount, parseDuration, parseInterval, parsePort } from './flag-values.ts';

export interface RunFlags {
  kubeconfig?: string;
  namespace?: string;
  watchFilter?: string;
  leaderElect: boolean;
  leaderElectNamespace?: string;
  metricsBindAddress: BindAddress | false;
  healthProbeBindAddress: BindAddress | false;
  logLevel: string;
  debugHcloudApiCalls: boolean;
  syncPeriod: number;
  rateLimit: number;
  disableCsrApproval: boolean;
  rescueSshPort: number;
  rebootTimeout: number;
  installTimeout: number;
  diskHealthInterval: number;
  commandFolder: string;
  preProvisionCommand?: string;
  hetznerclusterConcurrency?: number;
  hcloudmachineConcurrency?: number;
  hetznerbaremetalmachineConcurrency?: number;
  hetznerbaremetalhostConcurrency?: number;
}

function parsed<T>(flags: string, description: string, parse: (text: string) => T, fallback?: string): Option {
  const option = new Option(flags, description).argParser(parse);
  return fallback === undefined ? option : option.default(parse(fallback), fallback);
}

function toggle(name: string, description: string, fallback = 'false'): Option {
  return parsed(`--${name} [boolean]`, description, parseBoolean, fallback).preset('true');
}

const CONCURRENT_KINDS = ['HetznerCluster', 'HCloudMachine', 'HetznerBareMetalMachine', 'HetznerBareMetalHost'];

export function addRunFlags(command: Command): Command {
  const options = [
    new Option('--kubeconfig <path>', "the management cluster (default: KUBECONFIG, or the pod's service account)"),
    new Option('--namespace <name>', 'work in this namespace alone'),
    new Option('--watch-filter <value>', 'work only on objects with this cluster.x-k8s.io/watch-filter label'),
    toggle('leader-elect', 'work only while holding a Lease', 'true'),
    new Option('--leader-elect-namespace <name>', "where the Lease is (default: the operator's namespace)"),
    parsed(
      '--metrics-bind-address <address>',
      'serves /metrics over plain HTTP; 0 for none',
      parseBindAddress,
      'localhost:8080',
    ),
    parsed(
      '--health-probe-bind-address <address>',
      'serves /healthz and /readyz; 0 for none',
      parseBindAddress,
      ':9440',
    ),
    new Option('--log-level <level>', 'the lowest level that is logged')
      .choices(['debug', 'info', 'warn', 'error'])
      .default('info'),
    toggle('debug-hcloud-api-calls', 'log each request to Hetzner'),
    parsed('--sync-period <duration>', 'how often resources at Hetzner are listed while idle', parseDuration, '3m'),
    parsed('--rate-limit <duration>', 'the pause after Robot reports a spent allowance', parseDuration, '5m'),
    toggle('disable-csr-approval', 'decide no certificate requests, in any cluster'),
    parsed('--rescue-ssh-port <port>', "the rescue system's SSH port", parsePort, '22'),
    parsed('--reboot-timeout <duration>', 'the wait for a host before the next, harder reboot', parseDuration, '10m'),
    parsed('--install-timeout <duration>', 'the limit for an install, and for cloud-init', parseDuration, '30m'),
    parsed(
      '--disk-health-interval <duration>',
      "how often a running node's disks are read; 0 for never",
      parseInterval,
      '5m',
    ),
    new Option('--command-folder <path>', 'where imageURLCommand scripts are').default('/shared'),
    new Option('--pre-provision-command <path>', 'a program to run in rescue before each install'),
    ...CONCURRENT_KINDS.map((kind) =>
      parsed(`--${kind.toLowerCase()}-concurrency <count>`, `${kind}s reconciled at once (default: 20)`, parseCount),
    ),
    toggle('skip-webhooks', 'accepted from CAPH; there are no webhooks to skip'),
    new Option('--skip-crd-migration-phases <list>', 'accepted from CAPH; there is no CRD migration to skip'),
  ];
  for (const option of options) command.addOption(option);
  return command;
}
