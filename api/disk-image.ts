import type { Static } from 'typebox';
import { object, oneOf, optional, rules, text } from './schema.ts';

const ARCHITECTURES = ['amd64', 'arm64'] as const;
export type Architecture = (typeof ARCHITECTURES)[number];

const ARCHITECTURE_WORDS: Record<Architecture, RegExp> = { amd64: /amd64|x86[_-]64/i, arm64: /arm64|aarch64/i };

export const diskImage = object(
  'A whole-disk image, which the server fetches and writes from the rescue system. Immutable.',
  {
    url: text('Raw or qcow2, plain or compressed with gzip, xz, zstd or bzip2; by http, https or oci.', {
      maxLength: 4096,
      ...rules({
        rule: "self.matches('^[[:space:]]*(https?|oci)://[^[:space:]]+[[:space:]]*$')",
        message: 'must be one URL that starts with https://, http:// or oci://',
      }),
    }),
    sha256: optional(
      text('The digest of the file as it is downloaded. With oci, the registry has one too.', {
        maxLength: 128,
        ...rules({
          rule: "self.matches('^[[:space:]]*[0-9a-fA-F]{64}[[:space:]]*$')",
          message: 'must be the 64 hexadecimal digits that sha256sum prints, and nothing else',
        }),
      }),
    ),
    architecture: optional(oneOf('What it runs on. Default: the one that url names, if any.', ARCHITECTURES)),
  },
  rules({
    rule: "has(self.sha256) || self.url.matches('^[[:space:]]*oci:')",
    message: 'is needed for a download by http or https: give what sha256sum prints for the file',
    fieldPath: '.sha256',
  }),
);
export type DiskImage = Static<typeof diskImage>;

/** Undefined if neither the field nor the URL names one. The query is ignored: a signature could contain any word. */
export function architectureOfImage({ url, architecture }: DiskImage): Architecture | undefined {
  const path = url.replace(/^\s*\w+:\/\/[^/]*|\?.*/gs, '');
  const named = ARCHITECTURES.filter((each) => ARCHITECTURE_WORDS[each].test(path));
  return architecture ?? (named.length === 1 ? named[0] : undefined);
}
