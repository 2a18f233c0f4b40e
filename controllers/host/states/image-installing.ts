import { join } from 'node:path';
import { waitForMembership } from '../../../domain/addresses/allocation.ts';
import type { Vlan } from '../../../domain/addresses/vlan.ts';
import { configurationFor } from '../../../domain/install/installimage.ts';
import { readProgram } from '../../../domain/install/programs.ts';
import { imageCommandJob } from '../../../hetzner/host-commands.ts';
import { hostKeysIn, installJob } from '../../../hetzner/installed-system.ts';
import { registryTokenFor } from '../../../hetzner/registry-login.ts';
import type { Script } from '../../../hetzner/ssh.ts';
import { Stalled } from '../../../operator/outcomes.ts';
import { bootstrapDataOf, consumerOf } from '../consumer.ts';
import { markOf } from '../disk-owner.ts';
import { failMachine, setAside } from '../faults.ts';
import { showVlan, uplinkMac } from '../hardware.ts';
import { finishJob, redactOutput } from '../jobs.ts';
import { rename } from '../listing.ts';
import { inRescue } from '../rescue.ts';
import type { HostScope } from '../scope.ts';
import { osKey, rescueKey } from '../shells.ts';

/** Writes the system, with its VLAN and its bootstrap data, to the disks that pre-provisioning chose. */
export function imageInstalling(host: HostScope): Promise<void> {
  host.assertNotInMaintenance();
  return inRescue(host, async (shell) => {
    // Before the install: Hetzner's cloud controller caches Robot's names, and deletes a Node that is not among them.
    await rename(host, consumerOf(host).nodeName);
    const { failure, sections } = await finishJob(host, shell, {
      name: 'install',
      waiting: ['Installing', 'Installing the image'],
      script: () => installScript(host),
    });
    // A fresh inspection will show what has become of the disk. Anything else would only fail again.
    if (failure?.reason === 'DiskNotFound') throw failure;
    if (failure?.reason === 'DiskNotHidden') {
      const cure = 'select or remove the other namespaces of its NVMe drive';
      return setAside(host, 'DiskNotHidden', `${failure.message}, so it has not been run: ${cure}`);
    }
    if (failure)
      return failMachine(host, failure.reason, `The install failed: ${await redactOutput(host, failure.message)}`);
    const hostKeys = hostKeysIn(sections);
    await host.enter('ensure-provisioned', { hostKeys: hostKeys.length > 0 ? hostKeys : undefined });
  });
}

async function installScript(host: HostScope): Promise<Script> {
  const { installImage, nodeName, machine } = consumerOf(host);
  const vlan = await waitForMembership(host.scope, host.cluster, await host.robot());
  await showVlan(host, vlan);
  const userData = await bootstrapDataOf(host);
  if (installImage.imageURLCommand) return commandScript(host, installImage.imageURLCommand, userData, vlan);

  const { name, fingerprint, publicKey } = (await osKey(host)) ?? (await rescueKey(host));
  const installMark = await markOf(host);
  await host.updateRecord({ installMark, sshStatus: { ...host.record.sshStatus, osKey: { name, fingerprint } } });
  const { installedDisks = [], ipv4, vSwitch } = host.record;
  return installJob({
    wwns: installedDisks,
    configuration: configurationFor(installImage, nodeName),
    authorizedKey: publicKey,
    postInstallScript: installImage.postInstallScript ?? '',
    mark: installMark,
    userData,
    metaData: {
      'instance-id': machine.metadata.uid,
      'local-hostname': nodeName,
      public_ipv4: ipv4,
      vswitch_ip: vSwitch?.ip,
    },
    vlan: vlan && { ...vlan, uplinkMac: requireUplinkMac(host) },
  });
}

async function commandScript(host: HostScope, command: string, bootstrapData: string, vlan?: Vlan): Promise<Script> {
  const { installImage, nodeName } = consumerOf(host);
  const { commandFolder } = host.settings;
  return imageCommandJob({
    program: await readProgram(join(commandFolder, command), 'installImage.imageURLCommand'),
    imageURL: installImage.image.url?.trim() ?? '',
    bootstrapData,
    hostName: nodeName,
    disks: { wwns: host.record.installedDisks ?? [], passAs: installImage.deviceStringType || 'short' },
    environment: {
      OCI_REGISTRY_AUTH_TOKEN: registryTokenFor(host.settings, installImage.image.url ?? ''),
      VSWITCH_INTERFACE: vlan && JSON.stringify({ ...vlan, uplinkMac: requireUplinkMac(host) }),
    },
  });
}

function requireUplinkMac(host: HostScope): string {
  const mac = uplinkMac(host);
  if (mac) return mac;
  const message = `No interface of the rescue system has ${host.record.ipv4}, so the VLAN has no parent: replace the machine`;
  throw new Stalled('UplinkNotFound', message);
}
