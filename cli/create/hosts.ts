import { isDeepStrictEqual } from 'node:util';
import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { unavailabilityOf } from '../../domain/hosts/choice.ts';
import { foreignDataOn } from '../../domain/hosts/data-disks.ts';
import { hasHints, namedDisks } from '../../domain/hosts/root-disks.ts';
import { hostStateOf } from '../../domain/hosts/state.ts';
import { CredentialsRejected } from '../../hetzner/errors.ts';
import type { RobotServer } from '../../hetzner/robot/schemas.ts';
import type { RobotLogin } from '../../hetzner/robot/session.ts';
import type { KubeClient } from '../../operator/client.ts';
import { describeServer, POOL_LABEL } from '../discover-hosts.ts';
import { robotClientFor } from '../endpoints.ts';
import type { Credentials } from './credentials.ts';
import { hostOf, type Written } from './manifests.ts';
import { assertNoRival } from './rivals.ts';
import type { DedicatedServer, Settings } from './settings.ts';

// The hosts of a new cluster: exactly the servers, and the disks, that the user has named.

export function assertDisksNamed({ server, rootDeviceHints }: DedicatedServer, { raid }: Settings): void {
  if (!hasHints(rootDeviceHints)) {
    const examples = `--dedicated ${server}:WWN or --dedicated ${server}:minSizeGB=400`;
    throw new Error(`server ${server} has no disks named: say which may be overwritten, as in ${examples}`);
  }
  const refuse = (problem: string): never => {
    throw new Error(`server ${server} has ${problem}`);
  };
  const named = namedDisks(rootDeviceHints);
  if (rootDeviceHints?.wwn?.trim() && named.length > 1) refuse('both wwn and raid.wwn: remove one');
  if (new Set(named).size < named.length) refuse('a disk named twice: remove one');
  if (named.length > 1 && !raid) refuse('several disks named: add --raid');
  if (named.length === 1 && raid) refuse('one disk named: add another, or remove --raid');
}

async function checkRobot(login: RobotLogin, source: string, { dedicated }: Settings): Promise<RobotServer[]> {
  const listed = await robotClientFor(login)
    .listServers(() => {})
    .catch((error: unknown) => {
      if (!(error instanceof CredentialsRejected)) throw error;
      const remedy = `set ${source} to a webservice user, not the account login`;
      throw new Error(`${error.message}: ${remedy}. Three failed logins lock this address out for ten minutes`);
    });
  for (const { server } of dedicated) {
    const found = listed.find(({ server_number }) => server_number === server);
    if (!found) throw new Error(`the Robot account has no server ${server}: capi-hetzner discover -o table lists them`);
    const { note } = describeServer(found, {});
    if (note) throw new Error(`server ${server} cannot be a node (${note}): name another`);
  }
  return listed;
}

/** A host that exists joins the pool only if it is free and in no other. Its disks are not changed behind a user's back. */
function joining(host: HetznerBareMetalHost, wanted: DedicatedServer, settings: Settings): Written {
  const { metadata, spec } = host;
  const pool = metadata.labels?.[POOL_LABEL];
  const subject = `server ${wanted.server}, the host ${metadata.name},`;
  if (spec.consumerRef) throw new Error(`${subject} is in use by ${spec.consumerRef.name}: name another`);
  const { heldFor } = hostStateOf(host);
  const obstacle = heldFor ? `held for ${heldFor}` : (unavailabilityOf(host) ?? foreignDataOn(host, settings.name));
  // A busy host is free again by itself. For any other, the cloud servers would be paid for in vain.
  if (obstacle && obstacle !== 'busy') {
    throw new Error(`${subject} is ${obstacle.replace(/^with /, 'a host with ')}: see to that, or name another`);
  }
  if (pool && pool !== settings.name) {
    throw new Error(`${subject} is in the pool ${pool}: remove its label ${POOL_LABEL}, or name another`);
  }
  const rootDeviceHints = wanted.rootDeviceHints ?? spec.rootDeviceHints;
  if (spec.rootDeviceHints && !isDeepStrictEqual(rootDeviceHints, spec.rootDeviceHints)) {
    throw new Error(`${subject} has other rootDeviceHints: edit the host, and name the server alone`);
  }
  assertDisksNamed({ ...wanted, rootDeviceHints }, settings);
  const manifest = hostOf(settings, { ...wanted, rootDeviceHints });
  return { ...manifest, metadata: { ...manifest.metadata, name: metadata.name } };
}

/** Whether an existing Cluster's pool has exactly the servers that are named, with the disks that are named. */
export async function hasSameHosts(
  client: KubeClient,
  namespace: string,
  { name, dedicated }: Settings,
): Promise<boolean> {
  if (dedicated.length === 0) return true;
  const pool = await client.list(HetznerBareMetalHost, { namespace, labelSelector: `${POOL_LABEL}=${name}` });
  const isInPool = ({ server, rootDeviceHints }: DedicatedServer): boolean =>
    pool.some(
      ({ spec }) =>
        spec.serverID === server && isDeepStrictEqual(rootDeviceHints ?? spec.rootDeviceHints, spec.rootDeviceHints),
    );
  return pool.length === dedicated.length && dedicated.every(isInPool);
}

/** The hosts to write. It changes nothing. */
export async function planHosts(
  client: KubeClient,
  namespace: string,
  { login, sources }: Credentials,
  settings: Settings,
): Promise<Written[]> {
  if (!login) return [];
  const existing = await client.list(HetznerBareMetalHost, { namespace });
  const isNamed = ({ spec }: HetznerBareMetalHost): boolean =>
    settings.dedicated.some(({ server }) => server === spec.serverID);
  const stray = existing.find((host) => host.metadata.labels?.[POOL_LABEL] === settings.name && !isNamed(host));
  if (stray) {
    const cause = `the host ${stray.metadata.name} is in the pool ${settings.name}, so the cluster could take it`;
    throw new Error(`${cause}: name server ${stray.spec.serverID} too, or remove its label ${POOL_LABEL}`);
  }
  const hosts = settings.dedicated.map((wanted) => {
    const host = existing.find(({ spec }) => spec.serverID === wanted.server);
    if (host) return joining(host, wanted, settings);
    assertDisksNamed(wanted, settings);
    return hostOf(settings, wanted);
  });
  const listed = await checkRobot(login, sources.login, settings);
  await assertNoRival(client, namespace, hosts, { existing, listed });
  return hosts;
}
