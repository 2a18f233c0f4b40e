import { isIPv4 } from 'node:net';
import { crc32 } from 'node:zlib';
import type { Machine } from '../../api/cluster-api.ts';
import { architectureOfImage, type DiskImage } from '../../api/disk-image.ts';
import { REGIONS } from '../../api/fields.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { typeNamed } from '../../domain/catalogue/choices.ts';
import { isWithdrawn } from '../../domain/catalogue/deprecation.ts';
import { isControlPlane } from '../../domain/clusters/owners.ts';
import { dotProblemIn, RENAME_MACHINES } from '../../domain/nodes/names.ts';
import type { ServerType } from '../../hetzner/cloud/catalogue.ts';
import type { ServerRequest } from '../../hetzner/cloud/servers.ts';
import { Stalled } from '../../operator/outcomes.ts';
import type { Clock } from '../../time/clock.ts';

// The decisions behind a new server. Each returns its part of the request, or throws with the cause and the remedy.

const MAX_NAME_LENGTH = 63;

export function chooseName({ metadata: { name } }: HCloudMachine): string {
  const tooLong = `metadata.name becomes the host name, which may have at most ${MAX_NAME_LENGTH} characters`;
  const problem = name.length > MAX_NAME_LENGTH ? tooLong : dotProblemIn(name);
  if (problem) throw new Stalled('ServerNameInvalid', `${problem}: ${RENAME_MACHINES}`);
  return name;
}

/** With no failure domain, machines spread over the regions as they do under CAPH. */
export function chooseLocation(name: string, { spec: { failureDomain } }: Machine, { spec }: HetznerCluster): string {
  const regions = [...spec.controlPlaneRegions].sort();
  const location = failureDomain?.trim().toLowerCase() || regions[crc32(name) % regions.length];
  if (REGIONS.some((region) => region === location)) return location as string;
  const remedy = `set the failureDomain of the Machine's pool, or else the cluster's controlPlaneRegions, to one of ${REGIONS.join(', ')}`;
  throw new Stalled(
    'LocationInvalid',
    `${location ? `"${location}" is not a location` : 'No location is given'}: ${remedy}`,
  );
}

export function choosePublicNet(
  { spec }: HCloudMachine,
  owner: Machine,
  cluster: HetznerCluster,
): ServerRequest['public_net'] {
  const { enableIPv4 = true, enableIPv6 = true } = spec.publicNetwork ?? {};
  const { hcloudNetwork, controlPlaneEndpoint, controlPlaneLoadBalancer } = cluster.spec;
  const refuse = (problem: string): Error => {
    const remedy =
      'set spec.publicNetwork.enableIPv4 here and in a new template, or create a cluster with hcloudNetwork';
    return new Stalled('PublicNetworkUnusable', `With IPv4 off and no private network, ${problem}: ${remedy}`);
  };
  if (!enableIPv4 && !hcloudNetwork?.enabled) {
    const host = controlPlaneEndpoint?.host ?? '';
    if (!enableIPv6) throw refuse('and IPv6 off too, the server would have no address');
    if (isIPv4(host)) throw refuse(`the server could not reach the control plane endpoint ${host}`);
    if (controlPlaneLoadBalancer?.enabled && isControlPlane(owner))
      throw refuse('the load balancer could not reach the server');
  }
  return { enable_ipv4: enableIPv4, enable_ipv6: enableIPv6 };
}

/** The types to try, in order. Those listed as sold out are left out, unless all are: the listing is only a hint. */
export function chooseTypes(
  types: ServerType[],
  { spec }: HCloudMachine,
  location: string,
  clock: Clock,
): ServerType[] {
  const fallbacks = (spec.fallbackTypes ?? []).map((name) => typeNamed(types, name, 'spec.fallbackTypes'));
  const wanted = [...new Set([typeNamed(types, spec.type, 'spec.type'), ...fallbacks])];
  if (spec.diskImage) for (const type of wanted) checkArchitecture(spec.diskImage, type);
  const offered = wanted.filter(({ locations }) =>
    locations.some((offer) => offer.name === location && !isWithdrawn(offer, clock)),
  );
  const inStock = offered.filter(({ locations }) =>
    locations.some(({ name, available }) => name === location && available),
  );
  if (offered.length > 0) return inStock.length > 0 ? inStock : offered;
  const remedy = 'add spec.fallbackTypes, or roll out a machine with another type or failure domain';
  throw new Stalled('ServerTypeNotFound', `Hetzner does not offer ${spec.type} in ${location}: ${remedy}`);
}

function checkArchitecture(image: DiskImage, { name, architecture }: ServerType): void {
  const [wanted, found] = [architectureOfImage(image), architecture === 'arm' ? 'arm64' : 'amd64'];
  if (!wanted || wanted === found) return;
  const remedy = 'roll out a machine whose image, type and fallbackTypes agree';
  throw new Stalled(
    'DiskImageUnsuitable',
    `spec.diskImage is for ${wanted}, and the type ${name} is ${found}: ${remedy}`,
  );
}
