import { join } from 'node:path';
import { parse } from 'yaml';
import { namesIn, readText, readTree } from './files.ts';

// What a whole-disk image's system makes of the files that it finds on its disk.

export interface DiskImageBoot {
  hostName: string;
  /** Of the cards that it sets up. */
  macs: string[];
  /** Its static IPv4 addresses, a VLAN's last. */
  addresses: string[];
}

/** The files on the partition with this label. */
export function filesLabelled(disk: string, label: string): Record<string, string> | undefined {
  const number = (readText(disk, 'signature') ?? '').split('\n').findIndex((line) => line.endsWith(`:${label}`)) + 1;
  return namesIn(disk).includes(`partition-${number}`) ? readTree(join(disk, `partition-${number}`)) : undefined;
}

/** The text of each file that an Ignition config writes from a data URL, by its path. */
export function filesOfIgnition(config: string): Record<string, string> {
  const files: { path: string; contents: { source: string } }[] = JSON.parse(config).storage.files;
  return Object.fromEntries(
    files.map(({ path, contents }) => [path, atob(contents.source.split(';base64,')[1] ?? '')]),
  );
}

export function readDiskImage(disk: string): DiskImageBoot | undefined {
  const [drive, config] = [filesLabelled(disk, 'CIDATA'), filesLabelled(disk, 'OEM')?.['config.ign']];
  if (config) return fromIgnition(filesOfIgnition(config));
  return drive && fromNoCloud(drive);
}

function ipv4Of(prefixes: string[]): string[] {
  return prefixes.flatMap((prefix) => /^[\d.]+(?=\/)/.exec(prefix) ?? []);
}

function fromNoCloud(files: Record<string, string>): DiskImageBoot {
  const { ethernets, vlans } = parse(files['network-config'] ?? '');
  const links = Object.values<{ match?: { macaddress: string }; addresses: string[] }>({ ...ethernets, ...vlans });
  return {
    hostName: parse(files['meta-data'] ?? '')['local-hostname'],
    macs: links.flatMap(({ match }) => match?.macaddress ?? []),
    addresses: ipv4Of(links.flatMap(({ addresses }) => addresses)),
  };
}

function fromIgnition(files: Record<string, string>): DiskImageBoot {
  const lines = Object.entries(files).flatMap(([path, text]) => (path.endsWith('.network') ? text.split('\n') : []));
  const valuesOf = (key: string): string[] =>
    lines.flatMap((line) => (line.startsWith(`${key}=`) ? line.slice(key.length + 1) : []));
  return {
    hostName: files['/etc/hostname']?.trim() ?? '',
    macs: valuesOf('PermanentMACAddress'),
    addresses: ipv4Of(valuesOf('Address')),
  };
}
