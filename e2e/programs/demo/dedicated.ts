import assert from 'node:assert/strict';
import { Machine } from '../../../api/cluster-api.ts';
import { HetznerBareMetalMachine } from '../../../api/hetzner-bare-metal-machine.ts';
import { untilDecided } from '../../harness/certificates.ts';
import type { DedicatedServer } from '../../harness/dedicated/server.ts';
import { type Kubelet, NodeObject, SigningRequest } from '../../harness/kubernetes/kubelet.ts';
import { cluster, host, hostName } from '../../harness/manifests.ts';
import type { Sandbox } from '../../harness/sandbox.ts';
import type { Tenant } from '../../harness/tenant.ts';
import { say } from '../../harness/terminal.ts';
import { until } from '../../harness/until.ts';
import { addressOf } from '../../harness/vswitch.ts';
import { SHOW_DECISIONS, terminalFor, WORKLOAD } from './stage.ts';

/** The main job. Each step is checked as well as shown. */
export async function runDedicated(sandbox: Sandbox): Promise<void> {
  const [terminal, workload] = [terminalFor(sandbox), sandbox.workload.admin];
  const tenant = await sandbox.addTenant('default');
  const [first, second] = [tenant.addServer(), tenant.addServer()];

  const untilIssued = (machine: string): Promise<SigningRequest> =>
    until(`the certificate of ${machine}`, async () =>
      (await workload.client.list(SigningRequest)).find(
        ({ spec, status }) => spec.username === `system:node:bm-${machine}` && status?.certificate,
      ),
    );
  const expectDecision = async (type: string, node: Kubelet, name: string, address?: string | null): Promise<void> => {
    assert.equal((await untilDecided(workload, await node.requestCertificate([address ?? ''], name))).type, type);
  };

  say('1. Two dedicated servers are inspected, put on a vSwitch and installed.');
  await tenant.kube.apply(
    cluster({ vSwitch: { id: tenant.robot.vSwitches.add().id, ipRange: '10.0.16.0/24' } }),
    [first, second].map(({ listing }) => host(listing, {}, { name: hostName(listing) })),
  );
  await Promise.all([provision(tenant, 'worker-a', first), provision(tenant, 'worker-b', second)]);
  await terminal.type('kubectl get hetznerbaremetalhosts');
  await terminal.type('kubectl get hetzneripranges');

  say('2. Each kubelet asks for a certificate for its public and its vSwitch address, and gets it.');
  await Promise.all(['worker-a', 'worker-b'].map(untilIssued));
  await terminal.type(`${WORKLOAD} get csr`);
  await terminal.type(SHOW_DECISIONS);

  say("3. bm-worker-a asks for its neighbour's address, and for one that it has written into its own Node.");
  const liar = await sandbox.kubelet('bm-worker-a');
  await expectDecision('Denied', liar, 'for-neighbour', await addressOf(tenant, second.listing));
  await liar.register(['10.0.16.99']);
  await expectDecision('Denied', liar, 'self-reported', '10.0.16.99');
  await terminal.type(`${WORKLOAD} get node bm-worker-a -o jsonpath='{.status.addresses}{"\\n"}'`);
  await terminal.type(`${SHOW_DECISIONS} for-neighbour self-reported`);

  say(
    "4. The first server's machine is deleted. Hetzner swaps its NIC, which changes its address; a new machine takes it.",
  );
  await tenant.kube.delete(Machine, 'worker-a');
  await tenant.kube.untilGone(Machine, 'worker-a');
  await workload.delete(NodeObject, 'bm-worker-a');
  const oldAddress = first.listing.ipv4;
  await first.powerOff();
  first.hardware.nics = [{ mac: '02:00:00:00:99:99', models: ['I225-V Ethernet Controller'] }];
  first.listing.ipv4 = sandbox.surroundings.nextAddress();
  await provision(tenant, 'worker-c', first);
  await tenant.kube.untilEvent('HardwareDetailsChanged');
  await terminal.type('kubectl get events --field-selector=reason=HardwareDetailsChanged');
  const successor = await sandbox.kubelet('bm-worker-c');
  await expectDecision('Approved', successor, 'new-address', first.listing.ipv4);
  await expectDecision('Denied', successor, 'old-address', oldAddress);
  await terminal.type(`${SHOW_DECISIONS} new-address old-address`);
  await terminal.type('capi-hetzner explain-csr old-address || true');
}

async function provision(tenant: Tenant, name: string, { listing }: DedicatedServer): Promise<void> {
  await tenant.kube.apply(
    tenant.bareMetalMachine(name, { hostSelector: { matchLabels: { name: hostName(listing) } } }),
  );
  await tenant.kube.untilReady(HetznerBareMetalMachine, name);
}
