import { once } from 'node:events';
import { connect } from 'node:tls';
import { parseAllDocuments } from 'yaml';

const API_PORT = 50_000;
const PROBE_TIMEOUT_MS = 5000;
/** As Talos names its files, such as metal-amd64.raw.zst. */
const OTHER_PLATFORM = /[/_-](metal|hcloud|aws|azure|gcp|openstack|vmware)-(?:amd64|arm64)[^/]*$/;

/** The authority of Talos's own API, from a machine configuration. */
export function talosAuthorityIn(configuration: string): Buffer | undefined {
  const certificates = parseAllDocuments(configuration).map((document) => document.getIn(['machine', 'ca', 'crt']));
  const certificate = certificates.find((each) => typeof each === 'string');
  return certificate ? Buffer.from(certificate, 'base64') : undefined;
}

/** Where the first YAML error is. It quotes nothing, since the configuration is full of keys. */
export function syntaxErrorIn(configuration: string): string | undefined {
  const [error] = parseAllDocuments(configuration).flatMap(({ errors }) => errors);
  return (
    error &&
    `in line ${error.linePos?.[0].line}${error.code === 'TAB_AS_INDENT' ? ', which is indented with tabs' : ''}`
  );
}

export function isFromTalosFactory(url: string): boolean {
  return /^\s*\w+:\/\/factory\.talos\.dev\//i.test(url);
}

/** The platform or version in the URL, if it shows a Talos that would not read the NoCloud drive on its own disk. */
export function unsuitableTalosIn(url: string): string | undefined {
  const path = url.trim().replace(/^\w+:\/\/[^/]*|\?.*/gs, '');
  const platform = OTHER_PLATFORM.exec(path)?.[1];
  if (platform && !/nocloud[^/]*$/.test(path)) return `the platform ${platform}`;
  const [version, minor, patch = '99'] = /(?<![a-z\d])v1\.(\d+)(?:\.(\d+))?/.exec(path) ?? [];
  const isOld = Number(minor) < 12 || (Number(minor) === 12 && Number(patch) < 3);
  // A low number may be the version of somebody's own build.
  return isOld && (Number(minor) >= 10 || isFromTalosFactory(url)) ? `Talos ${version}` : undefined;
}

export function setsHostName(configuration: string): boolean {
  return parseAllDocuments(configuration).some((document) =>
    document.get('kind') === 'HostnameConfig'
      ? document.get('hostname')
      : document.getIn(['machine', 'network', 'hostname']),
  );
}

/** Talos 1.14 has a document for each of these, and refuses a configuration that sets the older place too. */
const MOVED_SETTINGS = { KubeletConfig: 'machine.kubelet', KubeAPIServerConfig: 'cluster.apiServer' };

export function settingGivenTwice(configuration: string): string | undefined {
  const documents = parseAllDocuments(configuration);
  return Object.entries(MOVED_SETTINGS).find(
    ([kind, path]) =>
      documents.some((document) => document.get('kind') === kind) &&
      documents.some((document) => document.hasIn(path.split('.'))),
  )?.[1];
}

/** Talos has a certificate from this authority only once it has booted and accepted its configuration. */
export async function isTalosConfigured(host: string, authority: Buffer): Promise<boolean> {
  const socket = connect({ host, port: API_PORT, ca: authority, ALPNProtocols: ['h2'] });
  // It goes on to ask for a client's certificate, and we have none.
  socket.on('error', () => {});
  try {
    await once(socket, 'secureConnect', { signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
