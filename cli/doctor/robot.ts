import { robotLoginIn } from '../../domain/accounts/accounts.ts';
import { keyPairIn, RESCUE_KEY_FIELD, type SshSecretRef } from '../../domain/accounts/secrets.ts';
import { assertUsable, vSwitchIDOf, vSwitchStatusOf } from '../../domain/addresses/vswitch.ts';
import type { RobotClient } from '../../hetzner/robot/client.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Secret } from '../../operator/objects.ts';
import { robotClientFor } from '../endpoints.ts';
import type { Examination, Finding } from './examination.ts';
import { checkFailoverIP, FAILOVER_CHECK } from './failover.ts';
import { checkFirewalls } from './robot-firewall.ts';

const LOGIN_REASONS = ['RobotCredentialsInvalid', 'RobotLoginPostponed'];

export async function checkRobot(exam: Examination, credentials?: Secret): Promise<void> {
  const { hetznerCluster, dedicatedMachines, hosts } = exam.objects;
  const { hetznerSecretRef, sshKeys, vSwitch, controlPlaneFailoverIP } = hetznerCluster.spec;
  await checkRescueKey(exam);
  const osKeys = dedicatedMachines.flatMap(({ spec }) => spec.sshSpec?.secretRef ?? []);
  for (const reference of new Map(osKeys.map((key) => [JSON.stringify(key), key])).values()) {
    await checkKeyPair(exam, 'OS SSH key', reference, 'sshSpec.secretRef');
  }

  const usesRobot =
    vSwitch ||
    controlPlaneFailoverIP ||
    dedicatedMachines.length > 0 ||
    (sshKeys.robotRescueSecretRef && hosts.length > 0);
  if (!credentials || !usesRobot || relayRefusedLogin(exam)) return;
  // After a refused login nothing more is sent, since a few more would lock this address out.
  await exam.attempt('Robot login', async () => {
    const robot = robotClientFor(robotLoginIn(credentials, hetznerSecretRef));
    const servers = await robot.listServers();
    exam.note('Robot login', 'ok', `Robot accepts the login in Secret ${hetznerSecretRef.name}`);
    exam.note('Robot budget', 'ok', 'The allowance for reading servers is not spent; Robot does not say more');
    await checkHosts(exam, robot, servers);
    await exam.attempt('vSwitch', () => checkVSwitch(exam, robot));
    await exam.attempt(FAILOVER_CHECK, () => checkFailoverIP(exam, robot));
    await exam.attempt('Robot firewall', () => checkFirewalls(exam, robot, servers), 'warning');
  });
}

/** A refused login is not tried again from here: we may share the operator's IP address, and get it locked out. */
function relayRefusedLogin(exam: Examination): boolean {
  const { hetznerCluster, hosts } = exam.objects;
  for (const object of [hetznerCluster, ...hosts]) {
    const reason = conditionOf(object, 'Ready')?.reason ?? '';
    if (!LOGIN_REASONS.includes(reason)) continue;
    const message = `Not tried, to avoid a lock-out: ${object.kind} ${object.metadata.name} reports ${reason}`;
    const remedy =
      'store the webservice user and its password in the Secret; after two failures the operator waits ten minutes';
    exam.note('Robot login', 'problem', message, remedy);
    return true;
  }
  return false;
}

async function checkRescueKey(exam: Examination): Promise<void> {
  const { hetznerCluster, cloudMachines, dedicatedMachines } = exam.objects;
  const { sshKeys, vSwitch } = hetznerCluster.spec;
  const isNeeded = dedicatedMachines.length > 0 || cloudMachines.some(({ spec }) => spec.diskImage ?? spec.imageURL);
  if (sshKeys.robotRescueSecretRef) {
    // CAPH's ClusterClass names one for every cluster, even with cloud servers alone.
    const failure = isNeeded || vSwitch ? 'problem' : 'warning';
    await checkKeyPair(exam, 'Rescue SSH key', sshKeys.robotRescueSecretRef, RESCUE_KEY_FIELD, failure);
  } else if (isNeeded) {
    exam.note(
      'Rescue SSH key',
      'problem',
      'Dedicated servers, diskImage and imageURL need one',
      `set spec.${RESCUE_KEY_FIELD}`,
    );
  }
}

async function checkKeyPair(
  exam: Examination,
  check: string,
  reference: SshSecretRef,
  field: string,
  failure?: Finding['result'],
): Promise<void> {
  const look = async (): Promise<void> => {
    const { fingerprint } = keyPairIn(await exam.secret(reference.name, `${field}.name`), reference, field);
    exam.note(check, 'ok', `Secret ${reference.name} holds the key pair ${fingerprint}`);
  };
  await exam.attempt(check, look, failure);
}

async function checkHosts(exam: Examination, robot: RobotClient, servers: RobotServer[]): Promise<void> {
  let sound = 0;
  for (const { metadata, spec } of exam.objects.hosts) {
    const listed = servers.find(({ server_number }) => server_number === spec.serverID);
    // The listing leaves out an entry that cannot be read.
    const read = await exam.attempt('Hosts', async () => ({
      server: listed ?? (await robot.getServer(spec.serverID)),
    }));
    if (!read) continue;
    const { server } = read;
    const subject = `Server ${spec.serverID} of host ${metadata.name}`;
    // A free host loses no node, and may be meant for a cluster with another account.
    const result = spec.consumerRef ? 'problem' : 'warning';
    if (!server)
      exam.note('Hosts', result, `${subject} is not in the account`, `correct the login, or delete ${metadata.name}`);
    else if (server.cancelled) {
      const remedy = `withdraw the cancellation, or ${spec.consumerRef ? `cordon ${metadata.name} and delete its Machine` : `delete ${metadata.name}`}`;
      exam.note('Hosts', result, `${subject} is cancelled`, remedy);
    } else sound++;
  }
  if (sound > 0)
    exam.note('Hosts', 'ok', `${sound} of ${exam.objects.hosts.length} are in the account and not cancelled`);
}

async function checkVSwitch(exam: Examination, robot: RobotClient): Promise<void> {
  const { hetznerCluster, hosts } = exam.objects;
  const [spec, id] = [hetznerCluster.spec.vSwitch, vSwitchIDOf(hetznerCluster)];
  if (!spec) return;
  if (!id) return exam.note('vSwitch', 'warning', 'It has not been created yet', 'wait for the operator');
  const vSwitch = assertUsable(await robot.getVSwitch(id), id);
  const { vlanID, ipRange } = vSwitchStatusOf(spec, vSwitch);
  exam.note('vSwitch', 'ok', `vSwitch ${id} is on VLAN ${vlanID}, with the range ${ipRange}`);

  for (const { metadata, spec: host } of hosts.filter(({ spec }) => spec.status?.vSwitch?.id === id)) {
    const status = vSwitch.server.find(({ server_number }) => server_number === host.serverID)?.status;
    if (status === 'ready') continue;
    const message = `Host ${metadata.name} is ${status ? `"${status}" on` : 'not a member of'} vSwitch ${id}`;
    const isDue = status === 'failed' || host.status?.provisioningState === 'provisioned';
    if (isDue) exam.note('vSwitch', 'problem', message, `add server ${host.serverID} to the vSwitch again in Robot`);
    else exam.note('vSwitch', 'warning', message, 'wait for the install to get that far');
  }
}
