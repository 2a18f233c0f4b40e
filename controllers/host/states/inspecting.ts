import { REINSPECT_ANNOTATION } from '../../../api/names.ts';
import { isLiving } from '../../../domain/clusters/deletion.ts';
import { isInspectionDue } from '../../../domain/hosts/lifecycle.ts';
import { examineDisks } from '../../../hetzner/disks.ts';
import { Stalled } from '../../../operator/outcomes.ts';
import { noteDataDisks } from '../data-disks.ts';
import { noteQuarantine } from '../faults.ts';
import { inspect } from '../hardware.ts';
import { notListed, refreshListing } from '../listing.ts';
import { RebootsExhausted } from '../reboot.ts';
import { inNewRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import { listingForReboot } from '../server-name.ts';
import type { Transition } from '../transition.ts';

/**
 * Reads a free host's hardware again, on request or after a repair. Removing the annotation, or deleting the host or
 * the cluster, calls it off.
 */
export async function inspecting(host: HostScope): Promise<Transition> {
  const isCalledOff = !isToBeInspected(host) || host.object.metadata.deletionTimestamp;
  if (!isCalledOff && isLiving(host.scope, host.cluster)) await inspectInRescue(host);
  const { heldFor, hetznerClusterRef } = host.state;
  const changes = { hetznerClusterRef: heldFor ? hetznerClusterRef : '', isInspectionDue: false };
  return { to: 'free', changes, fulfils: [REINSPECT_ANNOTATION] };
}

export function isToBeInspected(host: HostScope): boolean {
  return host.isAskedTo(REINSPECT_ANNOTATION) || isInspectionDue(host.state);
}

async function inspectInRescue(host: HostScope): Promise<void> {
  if (!(await listingForReboot(host, { notBefore: host.enteredAt }))?.server_ip)
    throw new Stalled('ServerNotFound', notListed(host));
  try {
    await inNewRescue(host, async (shell) => {
      await inspect(host, shell);
      const { dataDisks, installedDisks = [] } = host.state;
      // The data disks may have been wiped by hand, or replaced.
      if (dataDisks) noteDataDisks(host, await examineDisks(shell), installedDisks);
    });
    await refreshListing(host);
    host.scope.event('GetHardwareDetails', 'The hardware has been read');
  } catch (error) {
    if (!(error instanceof RebootsExhausted)) throw error;
    await noteQuarantine(host, 'RebootTimedOut', error.message);
  }
}
