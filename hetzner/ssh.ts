export interface SshTarget {
  /** Undefined while the server's address is not known. It counts as unreachable then. */
  host: string | undefined;
  port: number;
}

export interface SshLogin extends SshTarget {
  privateKey: string;
  /** The server must have one of these host keys, given as SHA-256 fingerprints. */
  hostKeys: string[];
}

export interface Script {
  /** Bash, run as root. */
  text: string;
  /** Shell variables for it. They travel on standard input, so they may hold secrets and any text. */
  variables?: Record<string, string | string[]>;
  timeoutMs?: number;
  /** The server goes down a moment after this script has ended. */
  reboots?: boolean;
}

export interface ScriptResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** Nothing answered, or the connection broke. A script may have run, in part or whole. */
export class SshUnreachable extends Error {}
export class SshLoginRefused extends Error {}
export class SshOutputTooLong extends Error {}

/** The server is not the one that we expect. It has been sent nothing. */
export class HostKeyMismatch extends Error {
  readonly fingerprint: string;

  constructor(host: string, fingerprint: string) {
    super(`${host} presents the unexpected host key SHA256:${fingerprint}`);
    this.fingerprint = fingerprint;
  }
}

export function shellQuote(text: string): string {
  if (text.includes('\0')) throw new Error('Text for a shell script cannot hold a NUL character');
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** The braces make bash read all of it before it runs any, so a connection that breaks midway runs nothing. */
export function renderScript({ text, variables = {} }: Script): string {
  const assignments = Object.entries(variables).map(([name, value]) =>
    Array.isArray(value) ? `${name}=(${value.map(shellQuote).join(' ')})` : `${name}=${shellQuote(value)}`,
  );
  return ['{', ...assignments, text, '} </dev/null', ''].join('\n');
}
