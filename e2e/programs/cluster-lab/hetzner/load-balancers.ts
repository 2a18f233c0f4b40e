import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Child } from '../../../harness/child.ts';
import type { CloudSimulator } from '../../../harness/cloud/cloud.ts';
import type { SimulatedLoadBalancer } from '../../../harness/cloud/model.ts';
import { until } from '../../../harness/until.ts';
import { inNamespace } from '../programs.ts';
import { namespace, publicLink } from './links.ts';
import type { Part } from './parts.ts';

type Service = SimulatedLoadBalancer['services'][number];

interface HttpCheck {
  domain: string | null;
  path: string;
  status_codes: string[];
  tls: boolean;
}

interface DescribedTarget {
  server?: { ip: string };
  ip?: { ip: string };
  targets?: DescribedTarget[];
}

/** Hetzner does not say what becomes of a removed target's connections. Here a request may end, and a watch is cut. */
const REMOVAL_GRACE_MS = 2000;

export const namespaceOf = ({ id }: SimulatedLoadBalancer): string => `lb${id}`;
const socketOf = (balancer: SimulatedLoadBalancer, port: number): string =>
  `/run/${namespaceOf(balancer)}-${port}.sock`;

function tell(socket: string, commands: string): Promise<string> {
  return text(connect(socket).end(`${commands}\n`));
}

function checkLines({ domain, path, status_codes }: HttpCheck): string[] {
  return [
    'option httpchk',
    `http-check send meth GET uri ${path} ver HTTP/1.1 hdr Host ${domain ?? 'target'}`,
    `http-check expect rstatus ^(${status_codes.join('|').replaceAll('?', '.')})$`,
  ];
}

/** A failed connection is not tried again on another target: Hetzner does not promise that. */
function configurationOf(
  balancer: SimulatedLoadBalancer,
  { protocol, listen_port, health_check: check }: Service,
): string {
  if (protocol === 'https') throw new Error('The load balancers of the lab have no certificates');
  return [
    'global',
    'nbthread 1',
    'maxconn 2000',
    `stats socket ${socketOf(balancer, listen_port)} level admin`,
    'log stdout format rfc5424 daemon notice',
    'listen service',
    'log global',
    `bind 0.0.0.0:${listen_port}`,
    `bind :::${listen_port} v6only`,
    `mode ${protocol}`,
    `balance ${balancer.algorithm.type === 'round_robin' ? 'roundrobin' : 'leastconn'}`,
    'retries 0',
    ...['connect', 'check'].map((kind) => `timeout ${kind} ${check.timeout}s`),
    ...['client', 'server'].map((side) => `timeout ${side} 1h`),
    ...(check.http ? checkLines(check.http as HttpCheck) : []),
    '',
  ].join('\n');
}

/** `retries` checks in a row make a target unhealthy, and as many make it healthy. */
function targetOptions({ proxyprotocol, health_check: { port, interval, retries, http } }: Service): string {
  const tls = (http as HttpCheck | undefined)?.tls ? ' check-ssl verify none' : '';
  const proxy = proxyprotocol ? ' send-proxy check-send-proxy' : '';
  return `check port ${port} inter ${interval}s fall ${retries} rise ${retries}${tls}${proxy}`;
}

/** One haproxy for each service of each load balancer. */
export class LoadBalancers {
  readonly #haproxy: string[];
  readonly #folder: string;
  #targetCount = 0;

  /** haproxy comes from the pods' image: Debian's package would start one on the build machine. */
  constructor(programs: string, folder: string) {
    const loader = [join(programs, 'lib64/ld-linux-x86-64.so.2'), '--library-path'];
    this.#haproxy = [...loader, join(programs, 'lib/x86_64-linux-gnu'), join(programs, 'usr/sbin/haproxy')];
    this.#folder = folder;
  }

  /** Its namespace and its public link. */
  frameOf(balancer: SimulatedLoadBalancer): Part[] {
    const { enabled, ipv4, ipv6 } = balancer.public_net;
    const name = namespaceOf(balancer);
    return [namespace(name), ...(enabled ? [publicLink(name, 'eth0', { ipv4: ipv4.ip, ipv6: ipv6.ip })] : [])];
  }

  servicesOf(balancer: SimulatedLoadBalancer, cloud: CloudSimulator): Part[] {
    const { targets } = cloud.loadBalancers.describe(balancer) as { targets: DescribedTarget[] };
    const addresses = targets.flatMap((one) => one.targets ?? one).flatMap((one) => (one.server ?? one.ip)?.ip || []);
    return balancer.services.flatMap((service) => {
      const proxy = this.#proxy(balancer, service);
      return [proxy, ...addresses.map((address) => this.#target(balancer, service, address, proxy))];
    });
  }

  /** Whether each target gets traffic, by its address. */
  async healthOf(balancer: SimulatedLoadBalancer, port: number): Promise<Map<string, boolean>> {
    const table = await tell(socketOf(balancer, port), 'show stat -1 4 -1');
    const rows = table.split('\n').map((line) => line.split(','));
    const targets = rows.filter(([proxy, , ...rest]) => proxy === 'service' && !rest[15]?.startsWith('MAINT'));
    return new Map(targets.map((row) => [row[1]?.split('-')[0] ?? '', row[17]?.startsWith('UP') ?? false]));
  }

  #proxy(balancer: SimulatedLoadBalancer, service: Service): Part {
    const configuration = configurationOf(balancer, service);
    const path = join(this.#folder, `${namespaceOf(balancer)}-${service.listen_port}`);
    const command = inNamespace(namespaceOf(balancer), ...this.#haproxy, '-db', '-f', `${path}.cfg`);
    const child = new Child(command, `${path}.log`);
    return {
      key: `haproxy ${configuration}`,
      add: async () => {
        writeFileSync(`${path}.cfg`, configuration);
        child.start();
        await until(`haproxy (see ${child.logPath})`, () => tell(socketOf(balancer, service.listen_port), 'show info'));
      },
      remove: () => child.stop(),
    };
  }

  /** A new target gets no traffic until it has passed its checks. */
  #target(balancer: SimulatedLoadBalancer, service: Service, address: string, proxy: Part): Part {
    const socket = socketOf(balancer, service.listen_port);
    const definition = `${address}:${service.destination_port} ${targetOptions(service)}`;
    let name = '';
    return {
      key: `target ${definition} of ${proxy.key}`,
      add: async () => {
        name = `service/${address}-${++this.#targetCount}`;
        const steps = [`enable health ${name}`, `enable server ${name}`, `set server ${name} health down`];
        const answer = await tell(socket, [`add server ${name} ${definition}`, ...steps].join('; '));
        if (answer.trim() !== 'New server registered.') throw new Error(answer);
      },
      remove: async () => {
        await tell(socket, `disable server ${name}`);
        // By then its haproxy may have gone too.
        const cut = (): void => void tell(socket, `shutdown sessions server ${name}`).catch(() => {});
        setTimeout(cut, REMOVAL_GRACE_MS).unref();
      },
    };
  }
}
