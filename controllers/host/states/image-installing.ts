import { waitForMembership } from '../../../domain/addresses/allocation.ts';
import { failoverAddressFor } from '../../../domain/failover/setup.ts';
import { type DedicatedTarget, runInstall } from '../../../domain/install/installer.ts';
import { reasonFor } from '../../../domain/install/rescue-job.ts';
import { rescueKey } from '../../../domain/install/rescue-session.ts';
import { examineDisks } from '../../../hetzner/disks.ts';
import { ScriptFailed, type Shell } from '../../../hetzner/host-shell.ts';
import { hostKeysIn } from '../../../hetzner/installed-system.ts';
import { Stalled } from '../../../operator/outcomes.ts';
import { markerFileOf } from '../disk-owner.ts';
import { failMachine, quarantine } from '../faults.ts';
import { showVlan, uplinkMac } from '../hardware.ts';
import { disksNamedBy, uuidsOn } from '../node-disks.ts';
import { clearRemains } from '../remains.ts';
import { inRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import { rename } from '../server-name.ts';
import { osKey } from '../shells.ts';
import type { Transition } from '../transition.ts';

/** Writes the system, with its VLAN and its bootstrap data, to the disks that pre-provisioning chose. */
export function imageInstalling(host: HostScope): Promise<Transition> {
  host.assertNotInMaintenance();
  return inRescue(host, async (shell) => {
    const { nodeName, installer } = host.waitForConsumer();
    // Before the install: Hetzner's cloud controller caches Robot's names, and deletes a Node that is not among them.
    await rename(host, nodeName);
    await clearRemains(host, shell);
    const { failure, sections } = await runInstall(host.rescueSystem(shell), installer, () => targetOf(host));
    // A fresh inspection will show what has become of the disk. Anything else would only fail again.
    if (failure?.reason === 'DiskNotFound') throw failure;
    if (failure?.reason === 'DiskNotHidden') {
      const remedy = 'select or remove the other namespaces of its NVMe drive';
      return quarantine(host, 'DiskNotHidden', `${failure.message}, so it has not been run: ${remedy}`);
    }
    if (!host.state.installMark && failure?.reason !== 'InstallTimedOut') await noteSystemVolumes(host, shell);
    if (failure) return failMachine(host, reasonFor(failure), `The install failed: ${failure.message}`);
    const hostKeys = hostKeysIn(sections);
    return { to: 'ensure-provisioned', changes: { hostKeys: hostKeys.length > 0 ? hostKeys : undefined } };
  });
}

/**
 * An image command leaves no marker file, and may write a system that we cannot read. So the clean-up recognises that
 * system by the volume UUIDs that are stored here.
 */
async function noteSystemVolumes(host: HostScope, shell: Shell): Promise<void> {
  try {
    const examination = await examineDisks(shell);
    const disks = disksNamedBy(host.state.installedDisks ?? [], examination);
    await host.updateState({ systemVolumes: uuidsOn(disks, examination.volumes) });
  } catch (error) {
    // The system may boot all the same. Its clean-up then stops, unless it finds a kubelet's credentials.
    if (!(error instanceof ScriptFailed)) throw error;
  }
}

async function targetOf(host: HostScope): Promise<DedicatedTarget> {
  const { nodeName, machine } = host.waitForConsumer();
  const [protectedDisk] = host.protectedSystemDisks;
  if (protectedDisk) {
    const remedy = 'take it out of that list, or delete the Machine';
    throw new Stalled(
      'RootDeviceHintsInvalid',
      `The install is to use ${protectedDisk}, which is now in spec.protectedDisks: ${remedy}`,
    );
  }
  const vlan = await waitForMembership(host.scope, host.cluster, await host.robot());
  showVlan(host, vlan);
  const { installedDisks = [], ipv4, vSwitch } = host.state;
  return {
    hostName: nodeName,
    bootstrapData: await host.bootstrapData(),
    disks: { wwns: installedDisks },
    vlan: vlan && { ...vlan, uplinkMac: requireUplinkMac(host) },
    failover: failoverAddressFor(host.scope, host.cluster, machine),
    metaData: {
      'instance-id': machine.metadata.uid,
      'local-hostname': nodeName,
      public_ipv4: ipv4,
      vswitch_ip: vSwitch?.ip,
    },
    identity: async () => {
      const { name, fingerprint, publicKey } = (await osKey(host)) ?? (await rescueKey(host));
      const marker = await markerFileOf(host);
      host.stageState({
        installMark: marker,
        sshStatus: { ...host.state.sshStatus, osKey: { name, fingerprint } },
      });
      return { authorizedKeys: [publicKey], marker };
    },
  };
}

function requireUplinkMac(host: HostScope): string {
  const mac = uplinkMac(host);
  if (mac) return mac;
  const message = `No interface of the rescue system has ${host.state.ipv4}, so the VLAN has no parent: replace the machine`;
  throw new Stalled('UplinkNotFound', message);
}
