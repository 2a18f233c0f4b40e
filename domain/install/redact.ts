import type { RegistryLogin } from '../../hetzner/registry-login.ts';
import type { BaseScope } from '../../operator/scope.ts';
import { bootstrapTextToRedact } from '../clusters/bootstrap-data.ts';

const ANSI_COLOUR = new RegExp(`${String.fromCharCode(27)}\\[[0-9;]*[A-Za-z]`, 'g');
/** What stands around a value in YAML, JSON, a URL or a shell command. */
const WORD_BREAK = /(?:\\[nrt]|[\s"'`=,:;?&@|<>()[\]{}\\])+/;
/** `kubeadm init` makes up a bootstrap token and a certificate key, and ends by printing them. */
const KUBEADM_SECRET = /\b[a-z0-9]{6}\.[a-z0-9]{16}\b|(?<=certificate[ -]key[\s:=]{1,4})[0-9a-f]{64}/g;
const MAX_LENGTH = 1000;

/** Long, or mixed with digits: what tokens, passwords and lines of keys look like, and prose and paths do not. */
function mayBeSecret(word: string): boolean {
  return word.length >= 20
    ? !/^(\/[a-z0-9._-]+)+$/.test(word)
    : word.length >= 8 && /\d/.test(word) && /[a-z]/i.test(word);
}

/** Of a URL or a `user:password`, as written and as sent. A password is secret whatever it looks like. */
function loginPartsOf(text: string): string[] {
  const [, login, password] = /^\w+:\/\/([^/:]*:([^/]+))@/.exec(text) ?? /^([^\s:]+:(?!\/\/)(\S+))$/.exec(text) ?? [];
  return login && password ? [password, Buffer.from(login).toString('base64')] : [];
}

/** A URL's login and query, without its host and path. */
export function secretPartsOf(url = ''): string {
  return url.replace(/^(\w+:\/\/(?:[^/]*@)?)[^?]*/, '$1 ');
}

/** A host's output as one line that is fit for a condition: without whatever it quotes of these secret texts. */
export function redact(output: string, secretTexts: (string | undefined)[]): string {
  const secrets = secretTexts.flatMap((text = '') => [
    ...text.split(WORD_BREAK).filter(mayBeSecret),
    ...loginPartsOf(text),
  ]);
  const longestFirst = [...new Set(secrets)].sort((a, b) => b.length - a.length);
  // Colours go first: one in the middle of a secret would hide it from the search, but not from the reader.
  const line = longestFirst
    .reduce((text, secret) => text.replaceAll(secret, '\0'), output.replaceAll(ANSI_COLOUR, '').replaceAll('\0', ' '))
    .replaceAll(KUBEADM_SECRET, '\0')
    .replaceAll('\0', '[redacted]')
    .replaceAll(/[\s\p{Cc}]+/gu, ' ')
    .trim();
  return line.length > MAX_LENGTH ? `${line.slice(0, MAX_LENGTH)}…` : line;
}

/** Redacts the secrets of one install: its bootstrap data, its image's login and the registry token. */
export async function redactInstall(
  scope: BaseScope,
  install: { bootstrapSecret?: string; imageURL?: string; login: RegistryLogin },
  output: string,
): Promise<string> {
  const secret = install.bootstrapSecret ? await scope.secret(install.bootstrapSecret) : undefined;
  return redact(output, [
    bootstrapTextToRedact(secret),
    secretPartsOf(install.imageURL),
    install.login.ociRegistryToken,
  ]);
}
