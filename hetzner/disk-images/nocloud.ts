import type { SystemSetup } from '../failover-unit.ts';
import { scriptFile } from '../host-shell.ts';
import setUpSystem from '../scripts/set-up-system.sh';
import type { Ethernet, Network, Route, VlanLink } from './network.ts';
import type { FirstBoot, Seed } from './seed.ts';

// The NoCloud config drive. Its YAML files are written as JSON, in which no MAC address can pass for a number.

export function cloudInitSeed(firstBoot: FirstBoot): Seed {
  const files = noCloudSeed(firstBoot, (to) => ({ to, scope: 'link' }));
  const { setup } = firstBoot;
  return setup ? { ...files, 'vendor-data': vendorScript(setup) } : files;
}

/** Talos wants a gateway in every route, and takes the zero address for none. */
export function talosSeed(firstBoot: FirstBoot): Seed {
  const metaData = { ...firstBoot.metaData, hostname: firstBoot.hostName };
  return noCloudSeed({ ...firstBoot, metaData }, (to) => ({ to, via: '0.0.0.0' }));
}

type LinkRoute = (to: string) => object;

function noCloudSeed({ bootstrapData, network, authorizedKeys, metaData }: FirstBoot, linkRoute: LinkRoute): Seed {
  return {
    'user-data': bootstrapData,
    'meta-data': JSON.stringify({ ...metaData, 'public-keys': authorizedKeys }),
    'network-config': JSON.stringify(networkConfig(network, linkRoute)),
  };
}

/** Version 2, with no `network` key around it: older releases of Talos and cloud-init take none. */
function networkConfig({ ethernets, vlans }: Network, linkRoute: LinkRoute): object {
  const routeOf = ({ to, via }: Route): object => {
    if (!via) return linkRoute(to);
    return via.includes(':') ? { to, via } : { to, via, 'on-link': true };
  };
  const addressing = ({ usesDhcp, addresses, routes, nameServers }: Ethernet | VlanLink): object => ({
    dhcp4: usesDhcp,
    addresses,
    routes: routes.map(routeOf),
    nameservers: { addresses: nameServers },
  });
  return {
    version: 2,
    // Talos looks a VLAN's parent up by this name. Like the rescue system, it keeps the kernel's names.
    ethernets: Object.fromEntries(
      ethernets.map((link) => [link.name, { match: { macaddress: link.mac }, ...addressing(link) }]),
    ),
    vlans: Object.fromEntries(
      vlans.map((link) => [link.name, { id: link.id, link: link.parent, mtu: link.mtu, ...addressing(link) }]),
    ),
  };
}

/** A script, since the bootstrap data's own lists would replace those of a cloud-config. It runs before `runcmd`. */
function vendorScript({ files, units }: SystemSetup): string {
  const variables = {
    FILE_PATHS: files.map(([path]) => path),
    FILE_MODES: files.map(([, mode]) => mode),
    FILE_TEXTS: files.map(([, , text]) => text),
    UNITS: units,
  };
  return scriptFile({ text: setUpSystem, variables });
}
