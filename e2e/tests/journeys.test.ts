import { expect, test } from '@jest/globals';
import { AUTOSCALER_BIN } from '../harness/autoscaler.ts';
import { whyNoCaph } from '../harness/caph.ts';
import { CAPI_OPERATOR_DIR } from '../harness/cluster-api/operator.ts';
import { CAPI_BIN_DIR } from '../harness/cluster-api/real.ts';
import { runToEnd } from '../harness/command.ts';
import { CSI_BIN_DIR } from '../harness/csi.ts';
import { HAS_DISK_PROGRAMS } from '../harness/dedicated/disk-images.ts';
import { HCCM_BIN } from '../harness/hccm.ts';
import { RELEASES } from '../harness/upgrade/releases.ts';

// Other projects' programs run here, so each journey gets a network namespace with nothing but loopback.
const ISOLATED = ['bwrap', '--dev-bind', '/', '/', '--unshare-net', '--die-with-parent'];
const whyNoClusterApi = CAPI_BIN_DIR ? undefined : 'CAPI_BIN_DIR is not set';

function journey(title, whyNot, program, ...args) {
  if (whyNot) process.stderr.write(`Skipped, since ${whyNot}: ${title}\n`);
  (whyNot ? test.skip : test)(
    title,
    async () => {
      const command = [...ISOLATED, process.execPath, 'tools/run.js', `e2e/programs/journeys/${program}.ts`, ...args];
      const { exitCode, stdout, stderr } = await runToEnd(command, process.env);
      process.stdout.write(stdout + stderr);
      expect(exitCode).toBe(0);
    },
    1_800_000,
  );
}

journey(
  'clusterctl installs us, and builds, scales, describes, moves, restores and deletes a hybrid cluster',
  whyNoClusterApi,
  'clusterctl',
);
journey('create builds a private, hybrid cluster with its add-ons, and can be run again', whyNoClusterApi, 'create');
journey('a cluster manages itself, and is moved away to be deleted', whyNoClusterApi, 'self-managed');
journey('every other flavour, the ClusterClass and an externally managed cluster work', whyNoClusterApi, 'templates');
journey('the ClusterClasses give what the flavours give, and pools chosen by stock', whyNoClusterApi, 'classes');
journey(
  'the how-tos for a failover address, Flatcar and Talos work, and clusterctl upgrades us',
  whyNoClusterApi ?? (HAS_DISK_PROGRAMS ? undefined : 'the programs for disk images are missing'),
  'other-systems',
);
journey(
  'the Cluster API Operator installs, configures, upgrades and removes us',
  whyNoClusterApi ?? (CAPI_OPERATOR_DIR ? undefined : 'CAPI_OPERATOR_DIR is not set'),
  'cluster-api-operator',
);
journey("CAPH's cluster is taken over with kubectl, and handed back", whyNoCaph(), 'takeover', 'kubectl');
journey(
  "CAPH's cluster is taken over with clusterctl, and handed back",
  whyNoCaph() ?? whyNoClusterApi,
  'takeover',
  'clusterctl',
);
journey(
  'a cluster leaves HCCM and goes back to it, and its Services are served alike',
  HCCM_BIN ? undefined : 'HCCM_BIN is not set',
  'hccm',
);
journey(
  "a cluster leaves Hetzner's CSI controller and goes back to it, and its claims are served alike",
  CSI_BIN_DIR ? undefined : 'CSI_BIN_DIR is not set',
  'csi',
);
journey('a MachineHealthCheck has machines rebooted and replaced, across a move', whyNoClusterApi, 'remediation');
journey('a pool keeps its hosts through ten upgrades, and its Machines through a repair', whyNoClusterApi, 'pool');
journey(
  'the cluster autoscaler scales a cloud and a dedicated pool from zero and back, and gets past a sell-out',
  whyNoClusterApi ?? (AUTOSCALER_BIN ? undefined : 'AUTOSCALER_BIN is not set'),
  'autoscale',
);
for (const { commit } of RELEASES) {
  journey(
    `an upgrade from ${commit} disturbs no host in any state, and keeps all that users wrote and stored`,
    process.env.RELEASES_DIR ? undefined : 'RELEASES_DIR is not set',
    'upgrade',
    commit,
  );
}
