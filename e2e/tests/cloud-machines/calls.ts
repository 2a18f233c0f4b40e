import { CloudProject } from '../../../hetzner/cloud/project.ts';
import type { Volume } from '../../../hetzner/cloud/volumes.ts';
import { generateKeyPair } from '../../../hetzner/ssh-keys.ts';
import { Clock, SYSTEM_TIME } from '../../../time/clock.ts';
import { answerAsCloud, CloudSimulator } from '../../harness/cloud/cloud.ts';
import { RobotSimulator } from '../../harness/robot/robot.ts';
import { type Listener, listen } from '../../harness/simulator.ts';

// Every call that our Cloud client makes, each beside the command of Hetzner's CLI that does the same.

export const SYNC_PERIOD_MS = 180_000;
const KEY = generateKeyPair().public;
const SUBNET = { type: 'cloud' as const, ip_range: '10.0.0.0/24', network_zone: 'eu-central' };
const ROUTE = { destination: '10.244.0.0/24', gateway: '10.0.0.2' };
const SUBJECT = { type: 'label_selector', label_selector: { selector: 'a=b' } };
const CHECK = { protocol: 'tcp', port: 6443, interval: 5, timeout: 4, retries: 3 };
const SERVICE = { protocol: 'tcp', listen_port: 443, destination_port: 6443, proxyprotocol: true, health_check: CHECK };
const PROBE = { domain: 'api', path: '/readyz', response: 'ok', status_codes: ['200'], tls: true };
const BALANCER_IP = '203.0.113.9';
const labels = { a: 'b' };

/** What the commands find in the files of these names. */
export const FILES = {
  data: '#cloud-config\n',
  rules: [
    { direction: 'in', protocol: 'tcp', port: '22', description: 'ssh', source_ips: ['::/0'], destination_ips: [] },
  ],
};

/** A project with something for every call to work on. Names stand for IDs, which differ from one to the next. */
export class World {
  readonly cloud = new CloudSimulator(new RobotSimulator());
  /** Add to it to move the client's clock forward. */
  skippedMs = 0;
  readonly clock = new Clock({ ...SYSTEM_TIME, monotonicMs: () => performance.now() + this.skippedMs });
  readonly project: CloudProject;
  readonly vSwitch = this.cloud.robot.vSwitches.add().id;

  constructor(url: string) {
    const { cloud } = this;
    this.project = new CloudProject(cloud.token, {
      endpoint: { url },
      syncPeriodMs: SYNC_PERIOD_MS,
      clock: this.clock,
    });
    cloud.sshKeys.add('key', KEY);
    cloud.images.add({ name: 'snapshot' });
    cloud.placementGroups.add({ name: 'group' });
    cloud.certificates.add({ name: 'certificate', domain_names: ['example.com'] });
    cloud.firewalls.add({ name: 'idle-wall' });
    cloud.firewalls.add({ name: 'wall', apply_to: [SUBJECT] });
    cloud.networks.add({ name: 'idle-net', ip_range: '10.0.0.0/16', subnets: [SUBNET], routes: [ROUTE] });
    const network = cloud.networks.add({ name: 'net', ip_range: '10.0.0.0/16', subnets: [SUBNET] }).id;
    cloud.networks.add({
      name: 'coupled',
      ip_range: '10.0.0.0/16',
      subnets: [
        SUBNET,
        { ...SUBNET, type: 'vswitch', ip_range: '10.0.16.0/24', vswitch_id: cloud.robot.vSwitches.add().id },
      ],
    });
    const server = { id: cloud.servers.add({ name: 'server', networks: [network] }).id };
    cloud.primaryIPs.add({ name: 'address', location: 'fsn1', auto_delete: true });
    cloud.volumes.add({ name: 'idle-volume' });
    cloud.volumes.add({ name: 'volume', server: server.id });
    cloud.loadBalancers.add({ name: 'idle-lb' });
    cloud.loadBalancers.add({ name: 'inner-lb', network });
    cloud.loadBalancers.add({ name: 'coupled-lb', network: this.id('coupled') });
    const balancer = cloud.loadBalancers.add({
      name: 'lb',
      services: [SERVICE],
      targets: [{ type: 'server', server }],
    });
    balancer.public_net.ipv4.ip = BALANCER_IP;
  }

  get resources(): { id: number; name: string | null }[] {
    const { sshKeys, images, placementGroups, firewalls, networks, servers, loadBalancers, serverTypes } = this.cloud;
    const stores = [
      sshKeys,
      images,
      placementGroups,
      firewalls,
      networks,
      servers,
      loadBalancers,
      serverTypes,
      this.cloud.certificates,
      this.cloud.volumes,
      this.cloud.primaryIPs,
    ];
    return [{ id: this.vSwitch, name: 'vswitch' }, ...stores.flatMap(({ list }): World['resources'] => list)];
  }

  readonly id = (name: string): number => this.resources.find((resource) => resource.name === name)?.id ?? 0;
}

/** One listener on loopback for any number of worlds. */
export class Worlds {
  url = '';
  readonly #clouds: CloudSimulator[] = [];
  #listener?: Listener;

  async start(): Promise<void> {
    this.#listener = await listen('127.0.0.1', (request) => answerAsCloud(this.#clouds, request));
    this.url = `${this.#listener.url}/v1`;
  }

  stop(): void {
    this.#listener?.close();
  }

  add(): World {
    const world = new World(this.url);
    this.#clouds.push(world.cloud);
    return world;
  }
}

interface Write {
  /** `$name` is an ID, and `@name` one of `FILES`. */
  command: string;
  send(project: CloudProject, id: World['id']): Promise<unknown>;
  /** Fields for which this command has no flag. Another command sends the same shape, or the description gives it. */
  beyondCli?: string[];
  /** Where the CLI's body differs from ours, for a reason that is given. */
  cliAlsoSends?: object;
}

/** Only its ID is sent. */
function listedVolume(id: number): Volume {
  return { id } as Volume;
}

export const WRITES: Write[] = [
  {
    command:
      'server create --name new --type cx23 --image $snapshot --location hel1 --label a=b --ssh-key key --network net ' +
      '--placement-group group --user-data-from-file @data --start-after-create=false --without-ipv6',
    send: ({ servers }, id) =>
      servers.create({
        name: 'new',
        server_type: 'cx23',
        image: id('snapshot'),
        location: 'hel1',
        labels,
        ssh_keys: [id('key')],
        networks: [id('net')],
        placement_group: id('group'),
        user_data: FILES.data,
        start_after_create: false,
        public_net: { enable_ipv4: true, enable_ipv6: false },
      }),
    // The default.
    cliAlsoSends: { automount: false },
  },
  { command: 'server add-label server a=b', send: ({ servers }, id) => servers.update(id('server'), { labels }) },
  { command: 'server poweron server', send: ({ servers }, id) => servers.powerOn(id('server')) },
  { command: 'server shutdown server', send: ({ servers }, id) => servers.shutDown(id('server')) },
  { command: 'server reboot server', send: ({ servers }, id) => servers.reboot(id('server')) },
  { command: 'server reset server', send: ({ servers }, id) => servers.startReboot(id('server'), 'reset') },
  {
    command: 'server enable-rescue server --ssh-key key',
    send: ({ servers }, id) => servers.enableRescue(id('server'), [id('key')]),
  },
  {
    command: 'server attach-to-network server --network idle-net',
    send: ({ servers }, id) => servers.attachToNetwork(id('server'), id('idle-net')),
  },
  { command: 'server delete server', send: ({ servers }, id) => servers.delete(id('server')) },
  {
    command: 'network create --name new --ip-range 10.0.0.0/16 --label a=b',
    send: ({ networks }) => networks.create({ name: 'new', labels, ip_range: '10.0.0.0/16', subnets: [SUBNET] }),
    beyondCli: ['subnets'],
  },
  { command: 'network add-label net a=b', send: ({ networks }, id) => networks.update(id('net'), { labels }) },
  {
    command:
      'network add-subnet net --type vswitch --ip-range 10.0.16.0/24 --network-zone eu-central --vswitch-id $vswitch',
    send: ({ networks }, id) =>
      networks.addSubnet(id('net'), {
        ...SUBNET,
        type: 'vswitch',
        ip_range: '10.0.16.0/24',
        vswitch_id: id('vswitch'),
      }),
  },
  {
    command: 'network remove-subnet idle-net --ip-range 10.0.0.0/24',
    send: ({ networks }, id) => networks.deleteSubnet(id('idle-net'), SUBNET.ip_range),
  },
  {
    command: 'network add-route net --destination 10.244.0.0/24 --gateway 10.0.0.2',
    send: ({ networks }, id) => networks.addRoute(id('net'), ROUTE),
  },
  {
    command: 'network remove-route idle-net --destination 10.244.0.0/24 --gateway 10.0.0.2',
    send: ({ networks }, id) => networks.deleteRoute(id('idle-net'), ROUTE),
  },
  { command: 'network delete idle-net', send: ({ networks }, id) => networks.delete(id('idle-net')) },
  {
    command: 'load-balancer create --name new --type lb11 --location fsn1 --algorithm-type round_robin --label a=b',
    send: ({ loadBalancers }, id) =>
      loadBalancers.create({
        name: 'new',
        labels,
        load_balancer_type: 'lb11',
        location: 'fsn1',
        algorithm: { type: 'round_robin' },
        network: id('net'),
        public_interface: true,
        services: [SERVICE],
      }),
    beyondCli: ['network', 'public_interface', 'services'],
  },
  {
    command: 'load-balancer update lb --name new',
    send: ({ loadBalancers }, id) => loadBalancers.update(id('lb'), { name: 'new' }),
  },
  {
    command:
      'load-balancer add-service idle-lb --protocol tcp --listen-port 443 --destination-port 6443 --proxy-protocol',
    send: ({ loadBalancers }, id) => loadBalancers.addService(id('idle-lb'), SERVICE),
    beyondCli: ['health_check'],
  },
  {
    command:
      'load-balancer update-service lb --protocol tcp --listen-port 443 --destination-port 6443 --proxy-protocol ' +
      '--health-check-protocol http --health-check-port 6443 --health-check-interval 5s --health-check-timeout 4s ' +
      '--health-check-retries 3 --health-check-http-domain api --health-check-http-path /readyz ' +
      '--health-check-http-response ok --health-check-http-status-codes 200 --health-check-http-tls',
    send: ({ loadBalancers }, id) =>
      loadBalancers.updateService(id('lb'), { ...SERVICE, health_check: { ...CHECK, protocol: 'http', http: PROBE } }),
  },
  {
    command: 'load-balancer delete-service lb --listen-port 443',
    send: ({ loadBalancers }, id) => loadBalancers.deleteService(id('lb'), 443),
  },
  {
    command: 'load-balancer add-target inner-lb --server server --use-private-ip',
    send: ({ loadBalancers }, id) =>
      loadBalancers.addTarget(id('inner-lb'), { type: 'server', server: { id: id('server') }, use_private_ip: true }),
  },
  {
    command: 'load-balancer add-target coupled-lb --ip 10.0.16.5',
    send: ({ loadBalancers }, id) => loadBalancers.addTarget(id('coupled-lb'), { type: 'ip', ip: { ip: '10.0.16.5' } }),
  },
  {
    command: 'load-balancer remove-target lb --server server',
    send: ({ loadBalancers }, id) =>
      loadBalancers.removeTarget(id('lb'), { type: 'server', server: { id: id('server') }, use_private_ip: false }),
  },
  {
    command: 'load-balancer attach-to-network idle-lb --network net --ip 10.0.0.9',
    send: ({ loadBalancers }, id) => loadBalancers.attachToNetwork(id('idle-lb'), id('net'), '10.0.0.9'),
  },
  {
    command: 'load-balancer detach-from-network inner-lb --network net',
    send: ({ loadBalancers }, id) => loadBalancers.detachFromNetwork(id('inner-lb'), id('net')),
  },
  {
    command: 'load-balancer enable-public-interface inner-lb',
    send: ({ loadBalancers }, id) => loadBalancers.setPublicInterface(id('inner-lb'), true),
  },
  {
    command: 'load-balancer disable-public-interface inner-lb',
    send: ({ loadBalancers }, id) => loadBalancers.setPublicInterface(id('inner-lb'), false),
  },
  {
    command: 'load-balancer change-type lb lb21',
    send: ({ loadBalancers }, id) => loadBalancers.changeType(id('lb'), 'lb21'),
    // It looks the ID up first. The description asks for text here, and its example is a name.
    cliAlsoSends: { load_balancer_type: 3 },
  },
  {
    command: 'load-balancer change-algorithm lb --algorithm-type least_connections',
    send: ({ loadBalancers }, id) => loadBalancers.changeAlgorithm(id('lb'), 'least_connections'),
  },
  {
    command:
      'load-balancer add-service idle-lb --protocol https --listen-port 443 --destination-port 6443 --proxy-protocol ' +
      '--http-certificates $certificate --http-cookie-name a --http-cookie-lifetime 90s --http-sticky-sessions --http-redirect-http',
    send: ({ loadBalancers }, id) =>
      loadBalancers.addService(id('idle-lb'), {
        ...SERVICE,
        protocol: 'https',
        http: {
          certificates: [id('certificate')],
          cookie_name: 'a',
          cookie_lifetime: 90,
          sticky_sessions: true,
          redirect_http: true,
        },
      }),
    beyondCli: ['health_check'],
  },
  {
    command: `load-balancer set-rdns lb --ip ${BALANCER_IP} --hostname example.com`,
    send: ({ loadBalancers }, id) => loadBalancers.changeReverseDns(id('lb'), BALANCER_IP, 'example.com'),
  },
  {
    command: 'certificate create --name new --type managed --domain example.com',
    send: ({ certificates }) => certificates.createManaged({ name: 'new', labels, domain_names: ['example.com'] }),
    beyondCli: ['labels'],
  },
  {
    command: 'certificate add-label certificate a=b',
    send: ({ certificates }, id) => certificates.update(id('certificate'), { labels }),
  },
  { command: 'certificate delete certificate', send: ({ certificates }, id) => certificates.delete(id('certificate')) },
  { command: 'load-balancer delete lb', send: ({ loadBalancers }, id) => loadBalancers.delete(id('lb')) },
  {
    command: 'firewall create --name new --label a=b --rules-file @rules',
    send: ({ firewalls }) => firewalls.create({ name: 'new', labels, rules: FILES.rules, apply_to: [SUBJECT] }),
    beyondCli: ['apply_to'],
  },
  { command: 'firewall add-label wall a=b', send: ({ firewalls }, id) => firewalls.update(id('wall'), { labels }) },
  {
    command: 'firewall replace-rules wall --rules-file @rules',
    send: ({ firewalls }, id) => firewalls.setRules(id('wall'), FILES.rules),
  },
  {
    command: 'firewall apply-to-resource idle-wall --type label_selector --label-selector a=b',
    send: ({ firewalls }, id) => firewalls.applyTo(id('idle-wall'), [SUBJECT]),
  },
  {
    command: 'firewall remove-from-resource wall --type label_selector --label-selector a=b',
    send: ({ firewalls }, id) => firewalls.removeFrom(id('wall'), [SUBJECT]),
  },
  { command: 'firewall delete idle-wall', send: ({ firewalls }, id) => firewalls.delete(id('idle-wall')) },
  {
    command: 'placement-group create --name new --type spread --label a=b',
    send: ({ placementGroups }) => placementGroups.create({ name: 'new', labels, type: 'spread' }),
  },
  {
    command: 'placement-group add-label group a=b',
    send: ({ placementGroups }, id) => placementGroups.update(id('group'), { labels }),
  },
  { command: 'placement-group delete group', send: ({ placementGroups }, id) => placementGroups.delete(id('group')) },
  {
    command: 'volume create --name new --size 20 --location hel1 --label a=b',
    send: ({ volumes }) => volumes.create({ name: 'new', labels, size: 20, location: 'hel1' }),
  },
  { command: 'volume add-label volume a=b', send: ({ volumes }, id) => volumes.update(id('volume'), { labels }) },
  {
    command: 'volume attach idle-volume --server server',
    send: ({ volumes }, id) => volumes.attach(listedVolume(id('idle-volume')), id('server')),
  },
  { command: 'volume detach volume', send: ({ volumes }, id) => volumes.detach(listedVolume(id('volume'))) },
  {
    command: 'volume resize volume --size 20',
    send: ({ volumes }, id) => volumes.resize(listedVolume(id('volume')), 20),
  },
  { command: 'volume delete idle-volume', send: ({ volumes }, id) => volumes.delete(id('idle-volume')) },
  {
    command: 'primary-ip update address --auto-delete=false',
    send: ({ primaryIPs }, id) => primaryIPs.update(id('address'), { auto_delete: false }),
  },
  { command: 'primary-ip delete address', send: ({ primaryIPs }, id) => primaryIPs.delete(id('address')) },
  {
    command:
      'server create --name new --type cx23 --image $snapshot --location fsn1 --primary-ipv4 address --without-ipv6',
    send: ({ servers }, id) =>
      servers.create({
        name: 'new',
        server_type: 'cx23',
        image: id('snapshot'),
        location: 'fsn1',
        labels: {},
        ssh_keys: [],
        start_after_create: true,
        public_net: { enable_ipv4: true, enable_ipv6: false, ipv4: id('address') },
      }),
    cliAlsoSends: { automount: false },
  },
];
