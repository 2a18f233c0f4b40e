import { architectureOfImage } from '../../api/disk-image.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import type { ServerType } from '../../hetzner/cloud/catalogue.ts';
import { Stalled } from '../../operator/outcomes.ts';

type Spec = HCloudMachine['spec'];

/** Those of the names that Hetzner knows. */
export function typesAmong(types: ServerType[], names: string[]): ServerType[] {
  return names.flatMap((name) => types.find((each) => each.name === name.trim().toLowerCase()) ?? []);
}

/** Every type that a machine may get: at least one. A fallback that Hetzner does not know is left out. */
export function wantedTypes(types: ServerType[], spec: Spec): ServerType[] {
  const { type = '', fallbackTypes = [], typeRequirements } = spec;
  if (typeRequirements) return typesMeeting(types, typeRequirements);
  if (typesAmong(types, [type]).length === 0) throw unknownType(types, type, 'spec.type');
  return [...new Set(typesAmong(types, [type, ...fallbackTypes]))];
}

function typesMeeting(types: ServerType[], requirements: NonNullable<Spec['typeRequirements']>): ServerType[] {
  const { minCores = 0, minMemoryGB = 0, minDiskGB = 0, architecture, cpuType } = requirements;
  const fitting = types
    .filter(({ cores, memory, disk }) => cores >= minCores && memory >= minMemoryGB && disk >= minDiskGB)
    .filter((type) => type.architecture === architecture && type.cpu_type === (cpuType ?? type.cpu_type));
  if (fitting.length > 0) return fitting;
  const cause = `Hetzner has no server type that meets spec.typeRequirements ${JSON.stringify(requirements)}`;
  throw new Stalled('ServerTypeNotFound', `${cause}: roll out machines from a new template that asks for less`);
}

export function unknownFallback(types: ServerType[], { fallbackTypes = [] }: Spec): Stalled | undefined {
  const name = fallbackTypes.find((each) => typesAmong(types, [each]).length === 0);
  return name === undefined ? undefined : unknownType(types, name, 'spec.fallbackTypes');
}

function unknownType(types: ServerType[], name: string, field: string): Stalled {
  const known = types.map((each) => each.name).join(', ');
  const remedy = `roll out machines from a new template, with one of ${known}`;
  return new Stalled('ServerTypeNotFound', `Hetzner has no server type "${name}", which ${field} names: ${remedy}`);
}

/** Without VAT, in the account's currency. */
export function monthlyPriceOf({ prices }: Pick<ServerType, 'prices'>, location: string): number | undefined {
  const price = Number(prices.find((each) => each.location === location)?.price_monthly.net);
  return Number.isFinite(price) ? price : undefined;
}

export function nodeArchitectureOf({ architecture }: ServerType): string {
  return architecture === 'arm' ? 'arm64' : 'amd64';
}

export function checkDiskImage({ diskImage }: Spec, types: ServerType[]): void {
  const wanted = diskImage && architectureOfImage(diskImage);
  const misfit = wanted && types.find((type) => nodeArchitectureOf(type) !== wanted);
  if (!misfit) return;
  const cause = `spec.diskImage is for ${wanted}, and the type ${misfit.name} is ${nodeArchitectureOf(misfit)}`;
  throw new Stalled('DiskImageUnsuitable', `${cause}: roll out a machine whose image and types agree`);
}
