import type { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HetznerBareMetalMachine } from '../../api/hetzner-bare-metal-machine.ts';
import { isSelected, obstacleTo } from '../../domain/hosts/choice.ts';
import { hostNameOf } from '../../domain/hosts/claims.ts';
import { writeHostLabels } from '../../domain/hosts/labels.ts';
import { robotStatusOf } from '../../domain/hosts/listing.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import type { KubeClient } from '../../operator/client.ts';
import { titleOf } from '../../operator/messages.ts';
import type { Written } from './manifests.ts';

interface Known {
  existing: HetznerBareMetalHost[];
  listed: RobotServer[];
}

/** The host once it has been written, and the operator has labelled it. */
function asItWillBe(written: Written, { existing, listed }: Known): HetznerBareMetalHost {
  const stored = existing.find(({ metadata }) => metadata.name === written.metadata.name);
  const labels = { ...stored?.metadata.labels, ...written.metadata.labels };
  const metadata = { ...stored?.metadata, ...written.metadata, labels };
  const host = { ...stored, metadata, spec: { ...stored?.spec, ...written.spec } } as HetznerBareMetalHost;
  writeHostLabels(host, robotStatusOf(listed.find(({ server_number }) => server_number === host.spec.serverID)));
  return host;
}

/** A machine that waits for a host takes one at once, long before the new cluster has a machine to claim it. */
export async function assertNoRival(
  client: KubeClient,
  namespace: string,
  hosts: Written[],
  known: Known,
): Promise<void> {
  const machines = await client.list(HetznerBareMetalMachine, { namespace });
  const waiting = machines.filter(
    (machine) => !hostNameOf(machine) && !machine.spec.providerID && !machine.metadata.deletionTimestamp,
  );
  for (const host of hosts.map((written) => asItWillBe(written, known))) {
    const rival = waiting.find(
      // A busy host is free again by itself.
      (machine) => isSelected(host, machine) && [undefined, 'busy'].includes(obstacleTo(host, machine, [])),
    );
    if (!rival) continue;
    const cause = `the host ${host.metadata.name} would go to the ${titleOf(rival)}, whose hostSelector matches it`;
    throw new Error(`${cause}: give that machine a host first, or choose another --namespace`);
  }
}
