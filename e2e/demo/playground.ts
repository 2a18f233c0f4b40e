import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { HybridCluster } from '../sandbox/hybrid.ts';
import { host, hostName } from '../sandbox/manifests.ts';
import { Sandbox } from '../sandbox/sandbox.ts';
import { openDataCentre } from './data-centre.ts';

const sandbox = new Sandbox();
const interrupted = Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
try {
  await sandbox.start({ hasWorkloadCluster: true, collectsGarbage: true, operator: { flags: ['--sync-period=30s'] } });
  const hybrid = new HybridCluster(sandbox, await sandbox.addTenant('default'));
  await hybrid.apply();
  const { tenant } = hybrid;
  await hybrid.untilReady();
  const spare = tenant.addServer().listing;
  await tenant.kube.apply(host(spare));
  const manifest = join(sandbox.surroundings.folder, 'worker.yaml');
  const documents = tenant.bareMetalMachine('worker').map((object) => stringify(object));
  writeFileSync(manifest, documents.join('---\n'));

  console.log(`A hybrid cluster is running, with one free host. In another terminal:

  export KUBECONFIG=${sandbox.management.admin.kubeconfigPath}
  export WORKLOAD=${sandbox.workload.admin.kubeconfigPath}
  export HCLOUD_ENDPOINT=${sandbox.operatorEnv.HCLOUD_ENDPOINT} ROBOT_ENDPOINT=${sandbox.operatorEnv.ROBOT_ENDPOINT}
  export PATH=${await openDataCentre(sandbox, tenant)}:${process.cwd()}/.tools/bin:$PATH

Things to try:

  kubectl get hetznerclusters,hcloudmachines,hetznerbaremetalhosts,hetzneripaddresses
  kubectl annotate hetznerbaremetalhost ${hostName(spare)} capi.syself.com/reinspect=
  kubectl apply -f ${manifest}
  kubectl get hetznerbaremetalhosts --watch
  kubectl --kubeconfig=$WORKLOAD get csr
  node dist/capi-hetzner.js doctor
  data-centre --help
  kubectl delete cluster demo
  tail -f ${sandbox.operator.logPath}

Ctrl-C stops it and removes its files.`);
  await interrupted;
} finally {
  await sandbox.stop();
}
