import { readdirSync, readFileSync } from 'node:fs';

// Some names, such as Event reasons, have no central list in the code. A page that lists them is checked against it.

const SOURCE = ['api', 'time', 'operator', 'hetzner', 'domain', 'controllers', 'cli']
  .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => `${folder}/${name}`))
  .filter((path) => /(?<!\.test)\.ts$/.test(path))
  .map((path) => readFileSync(path, 'utf8'))
  .join('\n');

/** What the pattern's groups match in the shipped code. */
export function namesInSource(pattern: RegExp): string[] {
  return [...new Set([...SOURCE.matchAll(pattern)].flatMap(([, ...names]) => names.filter(Boolean)))];
}

export function assertInStep(file: string, declared: string[], used: string[]): void {
  const faults = [
    ...used.filter((name) => !declared.includes(name)).map((name) => `lacks ${name}`),
    ...declared.filter((name) => !used.includes(name)).map((name) => `has ${name}, which the code does not use`),
  ];
  if (faults.length > 0) throw new Error(`${file} ${faults.join(', and ')}`);
}
