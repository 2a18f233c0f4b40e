import type { Labels } from '../../hetzner/cloud/collection.ts';
import { Stalled } from '../../operator/outcomes.ts';
import { CAPH_CLUSTER_PREFIX, OUR_PREFIX } from '../ownership/labels.ts';
import { type Claim, provisionedNameOf, type SecretReference, type StorageClass } from './objects.ts';

// A StorageClass's parameters, as Hetzner's driver and Kubernetes' external provisioner read them.

const PREFIX = 'csi.storage.k8s.io/';
const DEFAULT_FILE_SYSTEM = 'ext4';
const MAX_LABELS = 50;
const MAX_LABEL_LENGTH = 63;
/** The name of the volume's PersistentVolume. We find a claim's volume by it. */
export const PV_NAME_LABEL = 'pv-name';

/** For each use of a Secret: its word in the parameters, and in the older spelling of them if there is one. */
const SECRET_USES = {
  provisioner: ['provisioner', 'Provisioner'],
  controllerPublish: ['controller-publish', 'ControllerPublish'],
  nodeStage: ['node-stage', 'NodeStage'],
  nodePublish: ['node-publish', 'NodePublish'],
  controllerExpand: ['controller-expand'],
  nodeExpand: ['node-expand'],
  controllerModify: ['controller-modify'],
} as const;
type SecretUse = keyof typeof SECRET_USES;

export interface Parameters {
  fsType: string;
  fsFormatOptions: string;
  /** For the volume at Hetzner, besides the cluster's. */
  labels: Labels;
  /** The operator only passes them on. The node plugin takes the LUKS passphrase from `nodePublish`. */
  secrets: Partial<Record<SecretUse, SecretReference>>;
  /** The parameters that mean nothing. */
  ignored: string[];
}

class ParameterReader {
  readonly unread: Map<string, string>;
  readonly #className: string;

  constructor({ metadata, parameters = {} }: StorageClass) {
    this.unread = new Map(Object.entries(parameters));
    this.#className = metadata.name;
  }

  /** The value of the one parameter that has any of these names. A name with no prefix may be in any case. */
  take(...names: string[]): string | undefined {
    const matches = (key: string): boolean =>
      names.some((name) => (name.startsWith(PREFIX) ? key === name : key.toLowerCase() === name.toLowerCase()));
    const [key, twin] = [...this.unread.keys()].filter(matches);
    if (twin) this.refuse(`has both ${key} and ${twin}`, 'with one of them');
    const value = key === undefined ? undefined : this.unread.get(key);
    this.unread.delete(key ?? '');
    return value;
  }

  refuse(problem: string, remedy: string): never {
    const message = `StorageClass ${this.#className} ${problem}: delete the class, and create it again ${remedy}`;
    throw new Stalled('StorageClassInvalid', message);
  }
}

/** `claim` must have all of its annotations, since the name of a Secret may come from one. */
export function parametersOf(storageClass: StorageClass, claim: Claim): Parameters {
  const reader = new ParameterReader(storageClass);
  const parameters = {
    fsType: reader.take(`${PREFIX}fstype`, 'fstype')?.trim() || DEFAULT_FILE_SYSTEM,
    fsFormatOptions: reader.take('fsFormatOptions') ?? '',
    labels: labelsOf(reader, claim),
    secrets: secretsOf(reader, claim),
  };
  const ignored = [...reader.unread.keys()];
  // A misspelt parameter must not leave a volume unencrypted.
  const misspelt = ignored.find((key) => key.startsWith(PREFIX) || /secret|crypt|luks/i.test(key));
  const forEncryption = `${PREFIX}node-publish-secret-name and ${PREFIX}node-publish-secret-namespace`;
  if (misspelt) reader.refuse(`has the unknown parameter ${misspelt}`, `without it. Encryption takes ${forEncryption}`);
  if (Object.values(parameters.secrets).some(Boolean) && !parameters.secrets.nodePublish) {
    reader.refuse('has a Secret that the node plugin never reads', `without it. Encryption takes ${forEncryption}`);
  }
  return { ...parameters, ignored };
}

const LABEL_WORD = '[a-zA-Z0-9]([\\w.-]{0,61}[a-zA-Z0-9])?';
const LABEL_KEY = new RegExp(`^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?${LABEL_WORD}$`);
const LABEL_VALUE = new RegExp(`^(${LABEL_WORD})?$`);

/** As Hetzner's driver does, it keeps the end of a value that is too long. */
function shortenedValue(value: string): string {
  return value.length > MAX_LABEL_LENGTH ? value.slice(-MAX_LABEL_LENGTH).replace(/^[^a-z0-9]+/i, '') : value;
}

function labelsOf(reader: ParameterReader, claim: Claim): Labels {
  const entries = (reader.take('labels') ?? '').split(',').filter((entry) => entry.trim());
  if (entries.length > MAX_LABELS) reader.refuse(`has ${entries.length} labels`, `with at most ${MAX_LABELS}`);
  const given = entries.map((entry) => {
    const [first = '', ...rest] = entry.split('=');
    const [key, value] = [first.trim(), shortenedValue(rest.join('=').trim())];
    const quoted = JSON.stringify(entry.trim().slice(0, 128));
    if (!LABEL_KEY.test(key) || !LABEL_VALUE.test(value)) {
      reader.refuse(`has the invalid label ${quoted}`, 'with labels such as "team=db,tier=fast"');
    }
    // These would let a workload cluster pass its volume off as another claim's or another cluster's.
    if (
      key === PV_NAME_LABEL ||
      [OUR_PREFIX, CAPH_CLUSTER_PREFIX, 'hetzner.cloud/'].some((one) => key.startsWith(one))
    ) {
      reader.refuse(`has the reserved label ${quoted}`, 'without it');
    }
    return [key, value];
  });
  return {
    'managed-by': 'csi-driver',
    'pvc-name': shortenedValue(claim.metadata.name),
    'pvc-namespace': claim.metadata.namespace,
    ...Object.fromEntries(given),
    [PV_NAME_LABEL]: provisionedNameOf(claim),
  };
}

function secretsOf(reader: ParameterReader, claim: Claim): Parameters['secrets'] {
  const forAnyUse = secretOf(reader, claim, PREFIX);
  const entries = Object.entries<readonly string[]>(SECRET_USES).map(([use, [word, older]]) => [
    use,
    secretOf(reader, claim, `${PREFIX}${word}-`, older) ?? forAnyUse,
  ]);
  return Object.fromEntries(entries);
}

const DNS_LABEL = '[a-z0-9]([a-z0-9-]*[a-z0-9])?';
const NAMESPACE = new RegExp(`^(?=.{1,63}$)${DNS_LABEL}$`);
const SECRET_NAME = new RegExp(`^(?=.{1,253}$)${DNS_LABEL}(\\.${DNS_LABEL})*$`);

function secretOf(reader: ParameterReader, claim: Claim, stem: string, older?: string): SecretReference | undefined {
  const [nameKey, namespaceKey] = [`${stem}secret-name`, `${stem}secret-namespace`];
  const name = reader.take(nameKey, ...(older ? [`csi${older}SecretName`] : []));
  const namespace = reader.take(namespaceKey, ...(older ? [`csi${older}SecretNamespace`] : []));
  if (name === undefined && namespace === undefined) return undefined;
  if (!name || !namespace) return reader.refuse(`lacks ${name ? namespaceKey : nameKey}`, 'with it');

  const resolve = (key: string, template: string, values: Map<string, string>, shape: RegExp): string => {
    const resolved = template.trim().replaceAll(/\$\{([^{}]*)\}/g, (token, word: string) => {
      const remedy = `with another, or give the claim that annotation if the token names one`;
      return values.get(word) ?? reader.refuse(`has ${token} in ${key}, which has no value for this claim`, remedy);
    });
    if (shape.test(resolved)) return resolved;
    return reader.refuse(`gives ${JSON.stringify(resolved.slice(0, 128))} for ${key}`, 'with a valid name');
  };
  // The claim's author chooses its name and annotations, so these cannot pick another namespace's Secret.
  const fixed = new Map([
    ['pv.name', provisionedNameOf(claim)],
    ['pvc.namespace', claim.metadata.namespace],
  ]);
  const annotations = Object.entries(claim.metadata.annotations ?? {});
  const all = new Map([
    ...fixed,
    ['pvc.name', claim.metadata.name],
    ...annotations.map(([key, value]) => [`pvc.annotations['${key}']`, value] as const),
  ]);
  return {
    name: resolve(nameKey, name, all, SECRET_NAME),
    namespace: resolve(namespaceKey, namespace, fixed, NAMESPACE),
  };
}
