import { cloudTokenIn } from '../../domain/accounts/accounts.ts';
import { optionalValue } from '../../domain/accounts/secrets.ts';
import { DEPRECATION_REMEDY, deprecationNotice } from '../../domain/catalogue/deprecation.ts';
import { typesAmong } from '../../domain/catalogue/server-types.ts';
import { networkIDOf } from '../../domain/nodes/cloud-servers.ts';
import { CLOUD_KINDS } from '../../domain/resources/kinds.ts';
import { MAX_SERVERS_PER_NETWORK } from '../../hetzner/cloud/networks.ts';
import type { CloudProject } from '../../hetzner/cloud/project.ts';
import { ALL_ENTRIES, NO_WATCH } from '../../hetzner/inventory.ts';
import { namesOf } from '../../operator/messages.ts';
import type { Secret } from '../../operator/objects.ts';
import { cloudProjectFor } from '../endpoints.ts';
import { type Examination, type Objects, remedyFor, SPARE_BUDGET } from './examination.ts';
import { checkCloudTemplates } from './templates.ts';

/** A tenth of Hetzner's usual 3600 requests an hour. */
const LOW_BUDGET = 360;
/** Free places in a network. */
const LITTLE_ROOM = 10;

function usesCloud({ hetznerCluster, cloudMachines, cloudTemplates }: Objects): boolean {
  const lists = [cloudMachines, cloudTemplates, hetznerCluster.spec.sshKeys.hcloud ?? []];
  return CLOUD_KINDS.some((kind) => kind.isUsedBy(hetznerCluster)) || lists.some((list) => list.length > 0);
}

/** Throws if the Secret has no token. */
export function projectOf(exam: Examination, credentials: Secret): CloudProject {
  return cloudProjectFor(cloudTokenIn(credentials, exam.objects.hetznerCluster.spec.hetznerSecretRef));
}

export async function checkCloud(exam: Examination, credentials: Secret): Promise<void> {
  if (!usesCloud(exam.objects)) return;
  const { hetznerSecretRef, hcloudNetwork, sshKeys } = exam.objects.hetznerCluster.spec;
  await exam.attempt('Cloud token', async () => {
    const project = projectOf(exam, credentials);
    const stored = await project.sshKeys.read(NO_WATCH, ALL_ENTRIES);
    exam.note('Cloud token', 'ok', `Hetzner accepts the token in Secret ${hetznerSecretRef.name}`);

    const named = [...(sshKeys.hcloud ?? []), ...exam.objects.cloudMachines.flatMap(({ spec }) => spec.sshKeys ?? [])];
    const wanted = [...named.map(({ name }) => name), optionalValue(credentials, hetznerSecretRef.key.sshKey) ?? []];
    for (const name of new Set(wanted.flat()))
      checkSshKey(
        exam,
        name,
        stored.map((key) => key.name),
      );
    const networkID = hcloudNetwork?.id ?? networkIDOf(exam.objects.hetznerCluster);
    if (networkID) await checkNetwork(exam, project, networkID);
    await checkServerTypes(exam, project);
    await checkCloudTemplates(exam, project);
    for (const [, requests] of project.budget.remaining()) checkBudget(exam, requests);
  });
}

function checkSshKey(exam: Examination, name: string, stored: string[]): void {
  if (stored.includes(name)) return exam.note('Cloud SSH key', 'ok', `The project has the key "${name}"`);
  const remedy = `upload it under that name${stored.length > 0 ? `, or name one of ${namesOf(stored)}` : ''}`;
  exam.note('Cloud SSH key', 'problem', `The project has no key "${name}"`, remedy);
}

async function checkNetwork(exam: Examination, project: CloudProject, id: number): Promise<void> {
  const network = await project.networks.reread(id);
  if (!network) {
    const remedy =
      "use the token of the network's project, or create the cluster again with the right hcloudNetwork.id";
    return exam.note('Cloud network', 'problem', `The project has no network ${id}`, remedy);
  }
  const room = MAX_SERVERS_PER_NETWORK - network.servers.length;
  const message = `Network ${id} has ${network.servers.length} of the ${MAX_SERVERS_PER_NETWORK} servers that Hetzner allows`;
  if (room > LITTLE_ROOM) exam.note('Cloud network', 'ok', message);
  else exam.note('Cloud network', room > 0 ? 'warning' : 'problem', message, remedyFor('NetworkFull'));
}

async function checkServerTypes(exam: Examination, project: CloudProject): Promise<void> {
  const { hetznerCluster, cloudMachines, cloudTemplates } = exam.objects;
  const specs = [...cloudMachines.map(({ spec }) => spec), ...cloudTemplates.map(({ spec }) => spec.template.spec)];
  if (specs.length === 0) return;
  const names = [
    ...specs.flatMap(({ type, fallbackTypes = [] }) => (type ? [type, ...fallbackTypes] : [])),
    ...cloudMachines.flatMap(({ status }) => status?.serverType ?? []),
  ];
  const types = typesAmong(await project.serverTypes.read(NO_WATCH, ALL_ENTRIES), names);
  const where = [
    ...hetznerCluster.spec.controlPlaneRegions,
    ...cloudMachines.flatMap(({ status }) => status?.region ?? []),
  ];
  const notice = deprecationNotice(types, where);
  if (notice) exam.note('Cloud server types', 'warning', notice, DEPRECATION_REMEDY);
}

function checkBudget(exam: Examination, requests: number): void {
  const message = `${requests} requests are left`;
  if (requests < LOW_BUDGET) exam.note('Cloud budget', 'warning', message, SPARE_BUDGET);
  else exam.note('Cloud budget', 'ok', message);
}
