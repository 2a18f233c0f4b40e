import { REBOOT_ANNOTATION } from '../../../api/names.ts';
import { keepVSwitch, vlanOf } from '../../../domain/addresses/allocation.ts';
import { NO_REBOOT } from '../../../domain/hosts/reboot-ladder.ts';
import { fulfilRequest } from '../../../domain/hosts/requests.ts';
import { writeHostState } from '../../../domain/hosts/state.ts';
import { readBootID } from '../../../hetzner/host-shell.ts';
import { Stalled } from '../../../operator/outcomes.ts';
import { assertOnlyHostOfServer } from '../exclusive-use.ts';
import { showVlan } from '../hardware.ts';
import { notListed, refreshListing } from '../listing.ts';
import { RebootsExhausted, rebootWhenDue } from '../reboot.ts';
import type { HostScope } from '../scope.ts';
import { listingForReboot } from '../server-name.ts';
import { installedShell, osKey, unlessOutOfReach } from '../shells.ts';

/** A node in service. Nothing here touches the server, except for a reboot that is asked for. */
export async function provisioned(host: HostScope): Promise<undefined> {
  host.waitForConsumer();
  if (!(await refreshListing(host))) throw new Stalled('ServerNotFound', notListed(host));
  await rebootOnRequest(host);
  const robot = await host.robot();
  await keepVSwitch(host.scope, host.cluster, robot);
  const { vSwitch, hardwareDetails } = host.state;
  if (vSwitch?.ip && !hardwareDetails?.nics?.some(({ ip }) => ip?.startsWith(`${vSwitch.ip}/`))) {
    showVlan(host, vlanOf(host.scope, host.cluster, vSwitch.ip));
  }
  await noteChangedKey(host);
  host.scope.setCondition('Ready', { isTrue: true, reason: 'Provisioned' });
}

/** Over SSH, a new boot ID proves the reboot. For the reset button, Robot's answer does. */
async function rebootOnRequest(host: HostScope): Promise<void> {
  if (!host.isAskedTo(REBOOT_ANNOTATION)) return host.updateState(NO_REBOOT);
  assertOnlyHostOfServer(host);
  await listingForReboot(host);
  const shell = await installedShell(host);
  const bootID = await (shell && readBootID(shell).catch(unlessOutOfReach));
  if (!host.reboot.method && bootID) await host.updateState({ nodeBootID: bootID });
  const { previousBootID, isDone } = host.reboot;
  const hasRebooted = isDone || (bootID && previousBootID && bootID !== previousBootID);
  // An earlier reconcile has stored a reset, and ended before it had Robot's answer.
  const isInDoubt = !hasRebooted && wasReset(host);
  if (!hasRebooted && !isInDoubt) {
    await rebootWhenDue(host, { shells: [bootID ? shell : undefined], isInService: true }).catch((error: unknown) => {
      // Nothing has been sent, so the node is as well as it was and must not be given up.
      if (!(error instanceof RebootsExhausted) || host.reboot.method) throw error;
      throw new Stalled('RebootNotPossible', `${error.message}: reboot it by hand, and remove ${REBOOT_ANNOTATION}`);
    });
    if (!wasReset(host)) throw host.poll('Rebooting', 'Waiting for the server to come back', host.reboot.elapsedMs);
  }
  await host.update((draft) => {
    writeHostState(draft, NO_REBOOT);
    fulfilRequest(draft, REBOOT_ANNOTATION);
  });
  if (!isInDoubt) return host.scope.event('RebootSucceeded', 'The server has been rebooted');
  const remedy = `If the server has not rebooted, set ${REBOOT_ANNOTATION} again`;
  host.scope.warn('RebootUnconfirmed', `Robot has not confirmed the reset, which is not sent twice. ${remedy}`);
}

function wasReset(host: HostScope): boolean {
  return host.reboot.method !== 'ssh' && host.reboot.elapsedMs !== undefined;
}

async function noteChangedKey(host: HostScope): Promise<void> {
  const [installed, key] = [host.state.sshStatus?.osKey, await osKey(host)];
  if (!installed || !key || installed.fingerprint === key.fingerprint) return;
  await host.updateState({
    sshStatus: { ...host.state.sshStatus, osKey: { name: key.name, fingerprint: key.fingerprint } },
  });
  const effect = 'Unless the node is given the new key, it is rebooted through Robot and cleaned up from rescue';
  host.scope.warn(
    'SSHSecretUnexpectedlyModified',
    `The key in Secret ${host.state.sshSpec?.secretRef.name} has changed. ${effect}`,
  );
}
