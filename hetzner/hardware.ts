import { type Static, type TSchema, Type } from 'typebox';
import { runOn, ScriptFailed, type Sections, type Shell, withDiskPrelude } from './host-shell.ts';
import inspect from './scripts/inspect.sh';
import { checked, nullable } from './validation.ts';

export interface Hardware {
  ramGB: number;
  cpu: { arch?: string; model?: string; clockGigahertz?: string; cores?: number; threads?: number; flags?: string[] };
  gpus: string[];
  nics: { name: string; model?: string; mac: string; ip?: string; speedMbps?: number }[];
  storage: {
    wwn?: string;
    serialNumber?: string;
    vendor?: string;
    model?: string;
    sizeBytes: number;
    sizeGB: number;
    hctl?: string;
    rota: boolean;
  }[];
}

const label = Type.Optional(nullable(Type.String({ maxLength: 256 })));

const diskReport = Type.Object({
  blockdevices: Type.Array(
    Type.Object({
      type: Type.String(),
      size: Type.Integer({ minimum: 0, maximum: Number.MAX_SAFE_INTEGER }),
      rota: Type.Boolean(),
      wwn: label,
      serial: label,
      vendor: label,
      model: label,
      hctl: label,
    }),
    { maxItems: 256 },
  ),
});

const addressReport = Type.Array(
  Type.Object({
    ifname: Type.String({ maxLength: 15 }),
    address: Type.Optional(Type.String()),
    addr_info: Type.Array(
      Type.Object({ local: Type.String({ maxLength: 45 }), prefixlen: Type.Integer(), scope: Type.String() }),
      { maxItems: 16 },
    ),
  }),
  { maxItems: 64 },
);

const cpuField = { field: Type.String(), data: nullable(Type.String({ maxLength: 8192 })) };
const cpuReport = Type.Object({ lscpu: Type.Array(Type.Object(cpuField)) });
type CpuField = Static<typeof cpuReport>['lscpu'][number];

const MAX_GPUS = 64;
const MAC_ADDRESS = /^[0-9a-f]{2}(:[0-9a-f]{2}){5}$/;

export async function readHardware(shell: Shell): Promise<Hardware> {
  return parseHardware(await runOn(shell, { text: withDiskPrelude(inspect), timeoutMs: 300_000 }));
}

export async function isRescueSystem(shell: Shell): Promise<boolean> {
  return (await shell({ text: 'test -d /root/.oldroot/nfs' })).exitCode === 0;
}

/** Whether one of our scripts has looked at the disks in this boot, as reading the hardware does. */
export async function isRescueUsed(shell: Shell): Promise<boolean> {
  const text = withDiskPrelude('if [[ -e $DISK_STATE ]]; then section used; fi');
  return (await runOn(shell, { text })).used !== undefined;
}

export function parseHardware(report: Sections): Hardware {
  const kibibytes = /^MemTotal:\s+(\d{1,12}) kB$/.exec(report.memory ?? '')?.[1];
  if (!kibibytes) throw unreadable('memory', 'it names no MemTotal');
  return {
    ramGB: Math.floor(Number(kibibytes) / 1024 / 1000),
    cpu: cpuOf(jsonIn(report, 'cpu', cpuReport).lscpu),
    gpus: gpusOf(report),
    nics: nicsOf(report),
    storage: jsonIn(report, 'disks', diskReport)
      .blockdevices.filter(({ type, size }) => type === 'disk' && size > 0)
      .map(({ size, rota, wwn, serial, vendor, model, hctl }) => ({
        wwn: tidy(wwn),
        serialNumber: tidy(serial),
        vendor: tidy(vendor),
        model: tidy(model),
        sizeBytes: size,
        sizeGB: Math.floor(size / 1e9),
        hctl: tidy(hctl),
        rota,
      })),
  };
}

function cpuOf(fields: CpuField[]): Hardware['cpu'] {
  const value = (name: string): string | undefined => tidy(fields.find(({ field }) => field === `${name}:`)?.data);
  const megahertz = positive(value('CPU max MHz'));
  const cores = Number(value('Core(s) per socket')) * Number(value('Socket(s)'));
  return {
    arch: value('Architecture'),
    model: value('Model name'),
    clockGigahertz: megahertz ? (megahertz / 1000).toFixed(1) : undefined,
    cores: positive(cores),
    threads: positive(value('CPU(s)')),
    flags: value('Flags')?.split(' '),
  };
}

/** Every server has some display chip, and only NVIDIA's are sold as GPUs. A card's sound chip has a line too. */
function gpusOf({ nvidia = '' }: Sections): string[] {
  const cards = nvidia.matchAll(/^\S+ "(?:VGA compatible|3D) controller" "[^"]*" "([^"]{0,128})"/gm);
  return [...cards].slice(0, MAX_GPUS).map(([, model = '']) => model);
}

/** One entry for each global address of each physical interface, or one with no address. */
function nicsOf(report: Sections): Hardware['nics'] {
  return jsonIn(report, 'addresses', addressReport).flatMap(({ ifname: name, address = '', addr_info }) => {
    const [mac, pciLines] = [address.toLowerCase(), report[`model ${name}`]];
    if (pciLines === undefined || !MAC_ADDRESS.test(mac)) return [];
    // Each line is a slot, then the class, the vendor and the device in quotes.
    const [, vendor, device] = /^\S+ "[^"]*" "([^"]{0,128})" "([^"]{0,128})"/m.exec(pciLines) ?? [];
    const nic = { name, mac, model: vendor && `${vendor} ${device}`, speedMbps: positive(report[`speed ${name}`]) };
    const addresses = addr_info.filter(({ scope }) => scope === 'global');
    return addresses.length > 0
      ? addresses.map(({ local, prefixlen }) => ({ ...nic, ip: `${local}/${prefixlen}` }))
      : nic;
  });
}

function jsonIn<T extends TSchema>(report: Sections, name: string, schema: T): Static<T> {
  let data: unknown;
  try {
    data = JSON.parse(report[name] ?? '');
  } catch {
    throw unreadable(name, 'it is not JSON');
  }
  return checked(schema, data, (problem) => unreadable(name, problem));
}

function unreadable(section: string, problem: string): ScriptFailed {
  return new ScriptFailed('HardwareReportInvalid', `The rescue system's report on ${section} is unusable: ${problem}`);
}

function tidy(text: string | null | undefined): string | undefined {
  return text?.replaceAll(/\s+/g, ' ').trim() || undefined;
}

function positive(value: string | number | undefined): number | undefined {
  const number = Math.round(Number(value));
  return number > 0 && number < 2 ** 31 ? number : undefined;
}
