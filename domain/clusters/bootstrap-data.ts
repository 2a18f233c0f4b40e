import { isUtf8 } from 'node:buffer';
import { gunzipSync, gzipSync } from 'node:zlib';
import type { Machine } from '../../api/cluster-api.ts';
import { MACHINE_VERSION_PLACEHOLDER } from '../../api/names.ts';
import type { Secret } from '../../operator/objects.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { secretText } from '../../operator/secrets.ts';

/** What a bootstrap provider has written for one machine. */
export interface BootstrapData {
  /** The key `value`, packed as it is stored. */
  bytes: Buffer;
  isGzipped: boolean;
  /** The value, unpacked and with no byte order mark. */
  text: string;
  /**
   * The key `format`, in lower case. Cluster API knows `cloud-config` and `ignition`; a provider may write others.
   * Talos's provider writes none, so its data counts as `talos` by its content.
   */
  format: string;
}

export const DEFAULT_FORMAT = 'cloud-config';
/** A Secret holds at most 1 MiB, but an archive of that size can unpack to a gigabyte. */
const MAX_UNPACKED_MIB = 4;
const GZIP_MAGIC = Buffer.from([0x1f, 0x8b]);

function invalid({ metadata }: Secret, fault: string): Stalled {
  return new Stalled('BootstrapDataInvalid', `In Secret ${metadata.name}, the key "value" ${fault}`);
}

function unpack(secret: Secret, archive: Buffer): Buffer {
  try {
    return gunzipSync(archive, { maxOutputLength: MAX_UNPACKED_MIB * 2 ** 20 });
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE'
      ? invalid(secret, `unpacks to more than ${MAX_UNPACKED_MIB} MiB: have the node download its large files`)
      : invalid(secret, 'is a broken gzip archive: have it written again, whole or not compressed');
  }
}

function isForTalos(text: string): boolean {
  const isForCloudInit = /^\s*(#cloud-config|## template|#!|Content-Type)/i.test(text);
  return !isForCloudInit && /^machine:/m.test(text) && /^version: *["']?v1alpha1\b/m.test(text);
}

export function bootstrapDataIn(secret: Secret): BootstrapData {
  const bytes = Buffer.from(secret.data?.value ?? '', 'base64');
  const isGzipped = bytes.subarray(0, GZIP_MAGIC.length).equals(GZIP_MAGIC);
  const content = isGzipped ? unpack(secret, bytes) : bytes;
  // UTF-16 with no byte order mark passes for UTF-8, but is full of NULs.
  if (!isUtf8(content) || content.includes(0)) {
    throw invalid(secret, 'is not UTF-8 text: have it written as UTF-8, plain or compressed once with gzip');
  }
  const text = new TextDecoder().decode(content);
  if (!text.trim()) throw invalid(secret, 'is blank: have the bootstrap data written there');
  const format = secretText(secret, 'format')?.trim().toLowerCase() || (isForTalos(text) ? 'talos' : DEFAULT_FORMAT);
  return { bytes, isGzipped, text, format };
}

/**
 * Fills in the Machine's Kubernetes version. Cluster API does not pass it to a joining machine's commands, and a
 * version that is hard-coded in them would be out of date after an upgrade.
 */
function withVersionOf(machine: Machine | undefined, secret: Secret): BootstrapData {
  const data = bootstrapDataIn(secret);
  if (!data.text.includes(MACHINE_VERSION_PLACEHOLDER)) return data;
  if (!machine)
    throw new Waiting('WaitingForMachine', 'Waiting for the Machine, whose version the bootstrap data needs');
  const { version = '' } = machine.spec;
  if (!/^v?\d[\w.+-]*$/.test(version)) {
    const remedy = 'set version, such as v1.34.3, in its MachineDeployment or control plane';
    throw invalid(
      secret,
      `asks for the Kubernetes version, and Machine ${machine.metadata.name} names none: ${remedy}`,
    );
  }
  const text = data.text.replaceAll(MACHINE_VERSION_PLACEHOLDER, version);
  return { ...data, text, bytes: data.isGzipped ? gzipSync(text) : Buffer.from(text) };
}

export async function readBootstrapSecret(
  scope: BaseScope,
  secretName: string,
  machine: Machine | undefined,
): Promise<BootstrapData> {
  const secret = await scope.secret(secretName);
  if (secret?.data?.value) return withVersionOf(machine, secret);
  throw new Waiting('WaitingForBootstrapData', `Waiting for the key "value" in Secret ${secretName}`);
}

/** For `redact`. It never stalls: a Secret that was spoilt after its use must not hide why an install failed. */
export function bootstrapTextToRedact(secret: Secret | undefined): string | undefined {
  try {
    return secret && bootstrapDataIn(secret).text;
  } catch (error) {
    if (!(error instanceof Stalled)) throw error;
    return secret && secretText(secret, 'value');
  }
}
