import { expect, test } from '@jest/globals';
import { Command } from 'commander';
import { addRunFlags } from './run-flags.ts';

function parse(...args: string[]) {
  const command = addRunFlags(new Command().exitOverride().configureOutput({ writeErr: () => {} }));
  return command.parse(args, { from: 'user' }).opts();
}

test("the defaults are CAPH's", () => {
  expect(parse()).toMatchObject({
    leaderElect: true,
    metricsBindAddress: { host: 'localhost', port: 8080 },
    healthProbeBindAddress: { port: 9440 },
    syncPeriod: 180_000,
    rateLimit: 300_000,
    logLevel: 'info',
    disableCsrApproval: false,
  });
});

test.each([
  ['--leader-elect=false', { leaderElect: false }],
  ['--leader-elect=0 --disable-csr-approval=True', { leaderElect: false, disableCsrApproval: true }],
  ['--leader-elect --debug-hcloud-api-calls --skip-webhooks', { leaderElect: true, debugHcloudApiCalls: true }],
  ['--sync-period=1h30m --rate-limit 1.5s', { syncPeriod: 5_400_000, rateLimit: 1500 }],
  [
    '--metrics-bind-address=0 --health-probe-bind-address=[::1]:81',
    { metricsBindAddress: false, healthProbeBindAddress: { host: '::1', port: 81 } },
  ],
  [
    '--namespace= --watch-filter=a --leader-elect-namespace b',
    { namespace: '', watchFilter: 'a', leaderElectNamespace: 'b' },
  ],
  [
    '--hetznercluster-concurrency=1 --hcloudmachine-concurrency=2',
    { hetznerclusterConcurrency: 1, hcloudmachineConcurrency: 2 },
  ],
  [
    '--hetznerbaremetalmachine-concurrency=3 --hetznerbaremetalhost-concurrency=4',
    { hetznerbaremetalmachineConcurrency: 3, hetznerbaremetalhostConcurrency: 4 },
  ],
  [
    '--kubeconfig=a --log-level=error --pre-provision-command=/b',
    { kubeconfig: 'a', logLevel: 'error', preProvisionCommand: '/b' },
  ],
  [
    '--skip-crd-migration-phases=A,B --skip-crd-migration-phases=C --log-level=info --log-level=debug',
    { logLevel: 'debug' },
  ],
])("CAPH's arguments %s work", (line, flags) => {
  expect(parse(...line.split(' '))).toMatchObject(flags);
});

test.each([
  '--leader-elect=no',
  '--sync-period=180',
  '--sync-period=0s',
  '--sync-period=-3m',
  '--rate-limit=1d',
  '--metrics-bind-address=8080',
  '--rescue-ssh-port=65536',
  '--hcloudmachine-concurrency=0',
  '--log-level=loud',
  '--no-such-flag=1',
])('%s is refused, naming the flag', (argument) => {
  expect(() => parse(argument)).toThrow(argument.split('=')[0]);
});
