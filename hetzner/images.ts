import { Type } from 'typebox';
import { runOn, ScriptFailed, type Shell } from './host-shell.ts';
import { type RegistryLogin, registryTokenFor } from './registry-login.ts';
import fetchScript from './scripts/fetch.sh';
import findImage from './scripts/find-image.sh';
import type { Script } from './ssh.ts';
import { checked } from './validation.ts';

// The host fetches images itself: the operator dials no address that a manifest names.

export interface Image {
  /** Where it is, or is to be, in the rescue system. */
  file: string;
  url?: string;
  sha256?: string;
}

interface Download {
  url: string;
  authorization?: string;
  sha256?: string;
}

const MANIFEST_TYPES =
  'application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json';
const manifest = Type.Object({
  layers: Type.Array(Type.Object({ digest: Type.String({ pattern: '^sha256:[0-9a-f]{64}$' }) }), { minItems: 1 }),
});
const token = Type.String({ pattern: '^[!-~]+$' });
/** The specification allows either name. */
const tokenReply = Type.Union([Type.Object({ token }), Type.Object({ access_token: token })]);

/** A job that leaves the image in its file, checked. installimage would wipe the disks first, and check nothing. */
export async function imageJob(shell: Shell, image: Image, login: RegistryLogin): Promise<Script> {
  const { file, url } = image;
  const download = url?.startsWith('oci://')
    ? await locateLayer(shell, url, login)
    : url && { url, sha256: image.sha256 };
  const digests = [image.sha256, download ? download.sha256 : undefined].map((digest) => digest?.toLowerCase());
  return {
    text: findImage,
    variables: {
      FILE: file,
      CURL_CONFIG: download ? curlConfig(download) : '',
      SHA256S: [...new Set(digests)].flatMap((digest) => digest || []),
    },
  };
}

/** What no digest checks must come over TLS, through every redirect. */
function curlConfig({ url, authorization, sha256 }: Download, accept?: string): string {
  const quoted = (text: string): string => `"${text.replaceAll(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
  const headers = [authorization && `Authorization: ${authorization}`, accept && `Accept: ${accept}`];
  return [
    'silent\nshow-error\nlocation\ngloboff\nretry = 3\nspeed-limit = 1024\nspeed-time = 60',
    `proto = "${sha256 ? '=http,https' : '=https'}"`,
    `url = ${quoted(url)}`,
    ...headers.flatMap((header) => (header ? `header = ${quoted(header)}` : [])),
    '',
  ].join('\n');
}

async function fetchOn(
  shell: Shell,
  download: Download,
): Promise<{ status: number; challenge: string; body: unknown }> {
  const variables = { CURL_CONFIG: curlConfig(download, MANIFEST_TYPES) };
  const { reply = '', body = '' } = await runOn(shell, { text: fetchScript, variables }).catch((error: unknown) => {
    throw error instanceof ScriptFailed ? downloadFailed(error.message) : error;
  });
  const status = Number(reply.slice(0, 3));
  try {
    return { status, challenge: reply.slice(4), body: status === 200 ? JSON.parse(body) : undefined };
  } catch {
    throw downloadFailed("the registry's reply is not JSON");
  }
}

/** The first layer of `oci://registry/repository:tag`, or of `…@sha256:digest`. */
async function locateLayer(shell: Shell, url: string, login: RegistryLogin): Promise<Download> {
  const [, registry, repository, reference = 'latest'] =
    /^oci:\/\/([^/]+)\/([^:@]+)(?::[^@]*(?=@))?(?:[:@](.+))?$/.exec(url) ?? [];
  if (!registry) throw downloadFailed('the URL must read oci://registry/repository:tag');
  const base = `https://${registry}/v2/${repository}`;
  const request: Download = { url: `${base}/manifests/${reference}` };
  let reply = await fetchOn(shell, request);
  if (reply.status === 401) {
    request.authorization = await logIn(shell, request.url, reply.challenge, login);
    reply = await fetchOn(shell, request);
  }
  if ([401, 403].includes(reply.status)) throw loginRefused(reply.status);
  if (reply.status !== 200) throw downloadFailed(`the registry answered ${reply.status} for the manifest`);
  const digest = checked(manifest, reply.body, (problem) => downloadFailed(`manifest ${problem}`)).layers[0]?.digest;
  return {
    url: `${base}/blobs/${digest}`,
    authorization: request.authorization,
    sha256: digest?.slice('sha256:'.length),
  };
}

async function logIn(shell: Shell, url: string, challenge: string, login: RegistryLogin): Promise<string | undefined> {
  const { realm, ...query } = Object.fromEntries(
    [...challenge.matchAll(/(\w+)="([^"]*)"/g)].map((match) => match.slice(1)),
  );
  if (!/^Bearer /i.test(challenge) || !realm?.startsWith('https://')) return basic(registryTokenFor(login, url));
  const { status, body } = await fetchOn(shell, {
    url: `${realm}?${new URLSearchParams(query).toString()}`,
    authorization: basic(registryTokenFor(login, url, realm)),
  });
  const reply = checked(tokenReply, body, () => loginRefused(status));
  return `Bearer ${'token' in reply ? reply.token : reply.access_token}`;
}

function basic(registryToken?: string): string | undefined {
  const login = registryToken?.includes(':') ? registryToken : registryToken && `token:${registryToken}`;
  return login && `Basic ${Buffer.from(login).toString('base64')}`;
}

function loginRefused(status: number): ScriptFailed {
  const remedy = 'check OCI_REGISTRY_AUTH_TOKEN, and that OCI_REGISTRY_HOSTS has the registry and its token service';
  return downloadFailed(`the registry answered ${status} to the login: ${remedy}`);
}

function downloadFailed(problem: string): ScriptFailed {
  return new ScriptFailed('ImageDownloadFailed', problem);
}
