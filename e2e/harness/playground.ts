import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { schemalessCrd } from './cluster-api/crds.ts';
import { Pools } from './cluster-api/pools.ts';
import { followResourceSets } from './cluster-api/resource-sets.ts';
import { followTopologies } from './cluster-api/topologies.ts';
import { writeTree } from './dedicated/files.ts';
import type { ControlPlane } from './kubernetes/control-plane.ts';
import type { Written } from './kubernetes/kube.ts';
import { csiDriver, storageClass } from './kubernetes/storage.ts';
import { PodRunner } from './pod-runner.ts';
import { REHEARSAL_CRDS, Rehearsal } from './rehearsal.ts';
import type { Sandbox, SandboxOptions } from './sandbox.ts';
import type { Terminal } from './terminal.ts';

// What `make sandbox` adds to a rehearsal, so that the tutorial works too: `create`, its add-ons, and pods.

export const PLAYGROUND_OPTIONS: SandboxOptions = {
  crds: [
    ...REHEARSAL_CRDS,
    schemalessCrd('cluster.x-k8s.io/v1beta2', 'ClusterClass'),
    schemalessCrd('controlplane.cluster.x-k8s.io/v1beta2', 'KubeadmControlPlaneTemplate'),
    schemalessCrd('addons.cluster.x-k8s.io/v1beta2', 'ClusterResourceSet'),
  ],
  runsPods: true,
  collectsGarbage: true,
};

/** What stands for each of the charts that `create` fetches. */
const CHARTS: Record<string, Written[]> = {
  cilium: [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'stand-in-cni', namespace: 'kube-system' } }],
  'hcloud-csi': [csiDriver(), storageClass()],
};

/** Puts a `helm` first on the terminal's PATH that takes those charts from a folder, and so needs no network. */
function keepHelmOffline({ folder }: Terminal): void {
  const helm = execFileSync('bash', ['-c', 'command -v helm'], { encoding: 'utf8' }).trim();
  for (const [name, objects] of Object.entries(CHARTS)) {
    writeTree(join(folder, 'charts', name), {
      'Chart.yaml': stringify({ apiVersion: 'v2', name, version: '0.0.0' }),
      'templates/objects.yaml': objects.map((object) => stringify(object)).join('---\n'),
    });
  }
  writeTree(folder, {
    'bin/helm': `#!/bin/bash
if [[ $1 == template && $* == *--repo=* ]]; then exec '${helm}' template "\${0%/bin/helm}/charts/\${!#}"; fi
exec '${helm}' "$@"
`,
  });
  chmodSync(join(folder, 'bin/helm'), 0o755);
}

/** The sandbox must have been started with `PLAYGROUND_OPTIONS`. */
export async function openPlayground(sandbox: Sandbox): Promise<Rehearsal> {
  const pools = new Pools(sandbox);
  followTopologies(sandbox);
  followResourceSets(sandbox, pools.workloads);
  const rehearsal = new Rehearsal(sandbox, pools, await sandbox.addTenant('default'));
  keepHelmOffline(rehearsal.terminal);
  await sandbox.workload.admin.apply(CHARTS['hcloud-csi'] ?? []);

  const runners = new Map<ControlPlane, PodRunner>();
  rehearsal.onJoined = (workload, name) => {
    const runner = runners.get(workload) ?? new PodRunner(sandbox, workload);
    runners.set(workload, runner);
    return runner.addNode(
      name,
      rehearsal.tenant.cloud.servers.list.find((server) => server.name === name),
    );
  };
  return rehearsal;
}
