const ANSI_COLOUR = new RegExp(`${String.fromCharCode(27)}\\[[0-9;]*[A-Za-z]`, 'g');
const MAX_LENGTH = 1000;

/** Long, or mixed with digits: what tokens, passwords and lines of keys look like, and prose and paths do not. */
function mayBeSecret(word: string): boolean {
  return word.length >= 20
    ? !/^(\/[a-z0-9._-]+)+$/.test(word)
    : word.length >= 8 && /\d/.test(word) && /[a-z]/i.test(word);
}

function passwordIn(text: string): string | undefined {
  return /^\w+:\/\/[^/:]*:([^/]*)@/.exec(text)?.[1];
}

/** A URL's login and query, without its host and path. */
export function secretPartsOf(url = ''): string {
  return url.replace(/^(\w+:\/\/(?:[^/]*@)?)[^?]*/, '$1 ');
}

/** A host's output as one line that is fit for a condition: without whatever it quotes of these secret texts. */
export function redact(output: string, secretTexts: (string | undefined)[]): string {
  const secrets = secretTexts.flatMap((text = '') => [
    ...text.split(/[\s"'=,:;?&@]+/).filter(mayBeSecret),
    passwordIn(text) || [],
  ]);
  const longestFirst = [...new Set(secrets.flat())].sort((a, b) => b.length - a.length);
  const redacted = longestFirst.reduce((text, secret) => text.replaceAll(secret, '[redacted]'), output);
  const line = redacted
    .replaceAll(ANSI_COLOUR, '')
    .replaceAll(/[\s\p{Cc}]+/gu, ' ')
    .trim();
  return line.length > MAX_LENGTH ? `${line.slice(0, MAX_LENGTH)}…` : line;
}
