import { ZONES } from '../../api/fields.ts';
import { ADD_ONS } from './charts.ts';
import type { Settings } from './settings.ts';

// Settings that are valid alone, and together would be ignored or give a cluster that cannot come up.

/** The pods' range has a /24 for each of 128 nodes, and a rollout adds a control plane and a worker. */
const MAX_NODES = 126;

function* ofMachines({ controlPlanes, workers, dedicated, raid, location }: Settings): Generator<string> {
  const numbers = dedicated.map(({ server }) => server);
  const repeated = numbers.find((number, index) => numbers.indexOf(number) < index);
  if (repeated) yield `dedicated names server ${repeated} twice: remove one`;
  if (raid && numbers.length === 0) yield 'raid is for dedicated servers: name some, or remove it';
  if (workers + numbers.length === 0) yield 'workers is 0, and no dedicated server is named: pods need a node';
  if (numbers.length > 0 && ZONES[location] !== 'eu-central') {
    yield `location is ${location}, but dedicated servers need fsn1, nbg1 or hel1`;
  }
  const count = controlPlanes + workers + numbers.length;
  if (count > MAX_NODES) {
    yield `controlPlanes, workers and dedicated make ${count} nodes, and the pods' range holds ${MAX_NODES}: ask for fewer`;
  }
}

function* ofAddOns(settings: Settings): Generator<string> {
  const { kubernetesVersion, variables, cniChart, csiChart } = settings;
  const minor = Number(kubernetesVersion.split('.')[1]);
  for (const { setting, chart, version, minors } of ADD_ONS) {
    if (settings[setting] || (minor >= minors[0] && minor <= minors[1])) continue;
    const remedy = `choose one of those, or set ${setting} to another chart or to none`;
    yield `kubernetesVersion is ${kubernetesVersion}, but ${chart} ${version} supports 1.${minors.join(' to 1.')}: ${remedy}`;
  }
  if (variables.podRoutes && cniChart !== 'none') {
    yield 'variables.podRoutes is for a CNI with no tunnel, and this one has one: remove it, or set cniChart to none';
  }
  if (variables.volumes === false && csiChart !== 'none') {
    yield 'variables.volumes is false, so nothing would serve the node plugin: remove csiChart';
  }
  if (variables.cloudProvider === 'External') {
    yield "variables.cloudProvider is External, but no Node comes up until Hetzner's cloud controller runs: remove it, and switch afterwards";
  }
}

function* ofVariables({ variables, location, private: isPrivate }: Settings, typed: string[]): Generator<string> {
  for (const name of ['natGateway', 'nameServers']) {
    if (name in variables && !isPrivate) yield `variables.${name} is for private nodes: set private, or remove it`;
  }
  for (const name of ['controlPlaneRegions', 'fallbackLocations'] as const) {
    const stray = variables[name]?.find((each) => ZONES[each] !== ZONES[location]);
    if (stray) yield `variables.${name} names ${stray}, which is outside the network zone of ${location}: remove it`;
  }
  for (const name of ['flatcar', 'allowRescue'].filter((each) => variables[each])) {
    yield `variables.${name} needs a rescue key in the Cloud project, which create does not add: follow docs/how-to/run-flatcar.md`;
  }
  if (Object.keys(variables.typeRequirements ?? {}).length === 0) return;
  const replaced = variables.fallbackTypes?.length
    ? 'variables.fallbackTypes'
    : typed.find((key) => key === 'workerType');
  if (replaced) yield `variables.typeRequirements takes the place of ${replaced}: remove one`;
}

/** `typed` are the keys that the user gave, unlike those with their default. */
export function assertCompatible(settings: Settings, typed: string[]): void {
  const problems = [...ofMachines(settings), ...ofAddOns(settings), ...ofVariables(settings, typed)];
  if (problems.length > 0) throw new Error(problems.join('; '));
}
