import type { Static } from 'typebox';
import { Type } from 'typebox';
import { REGIONS, type Region } from '../../api/fields.ts';
import type { HCloudMachine } from '../../api/hcloud-machine.ts';
import { rootDeviceHints } from '../../api/hetzner-bare-metal-host.ts';
import { flag, integer, list, object, oneOf, optional, text } from '../../api/schema.ts';
import type { GatewaySpec } from '../../domain/nat/spec.ts';

// What `create` is asked for. The file's keys and the flags have the same names.

export const CLOSED = { additionalProperties: false };
/** As from a shell variable that is not set. It must not pass for the default. */
const NOT_EMPTY = { minLength: 1 };

/** The class's variables, with the types of those that are checked here. */
interface Variables extends Record<string, unknown> {
  controlPlaneRegions?: Region[];
  fallbackLocations?: Region[];
  controlPlaneFallbackTypes?: string[];
  fallbackTypes?: string[];
  typeRequirements?: Partial<HCloudMachine['spec']['typeRequirements']>;
  natGateway?: Partial<GatewaySpec>;
}

const dedicatedServer = object(
  'A dedicated server.',
  {
    server: integer("Robot's number of the server.", { minimum: 1 }),
    rootDeviceHints: optional({ ...rootDeviceHints, ...CLOSED, minProperties: 1 }),
  },
  CLOSED,
);

export const SETTINGS = object(
  'A cluster.',
  {
    // Cluster API adds up to 24 characters to it for a machine's name, which is a host name.
    name: text('up to 36 lower-case letters, digits and "-"', { pattern: '^[a-z]([a-z0-9-]{0,34}[a-z0-9])?$' }),
    kubernetesVersion: text('a version with three numbers, such as v1.34.3', {
      pattern: '^v1\\.[0-9]+\\.[0-9]+$',
      default: 'v1.34.3',
    }),
    location: oneOf('where the cloud servers run', REGIONS, { default: 'fsn1' }),
    sshKey: optional(text("the name of an SSH key in the Cloud project (default: the project's only one)", NOT_EMPTY)),
    private: flag('give cloud nodes no public address, and two NAT gateways', { default: false }),
    controlPlanes: oneOf('how many control planes', [1, 3, 5, 7], { default: 3 }),
    controlPlaneType: text('their server type', { default: 'cpx32' }),
    workers: integer('how many cloud workers', { minimum: 0, maximum: 90, default: 2 }),
    workerType: text('their server type', { default: 'cpx32' }),
    dedicated: list('dedicated workers', dedicatedServer, { default: [], maxItems: 100 }),
    raid: flag('install dedicated workers on a RAID 1 of their disks', { default: false }),
    cniChart: optional(text("a Helm chart to use in place of Cilium's, such as a mirror's copy, or none", NOT_EMPTY)),
    csiChart: optional(text("the same for Hetzner's CSI node plugin", NOT_EMPTY)),
    variables: Type.Unsafe<Variables>({ type: 'object', default: {} }),
  },
  CLOSED,
);
export type Settings = Static<typeof SETTINGS>;
export type DedicatedServer = Settings['dedicated'][number];
