import { once } from 'node:events';
import { connect } from 'node:tls';
import { parseAllDocuments } from 'yaml';

const API_PORT = 50_000;
const PROBE_TIMEOUT_MS = 5000;

/** The authority of Talos's own API, from a machine configuration. */
export function talosAuthorityIn(configuration: string): Buffer | undefined {
  const certificates = parseAllDocuments(configuration).map((document) => document.getIn(['machine', 'ca', 'crt']));
  const certificate = certificates.find((each) => typeof each === 'string');
  return certificate ? Buffer.from(certificate, 'base64') : undefined;
}

export function setsHostName(configuration: string): boolean {
  return parseAllDocuments(configuration).some((document) =>
    document.get('kind') === 'HostnameConfig'
      ? document.get('hostname')
      : document.getIn(['machine', 'network', 'hostname']),
  );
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
