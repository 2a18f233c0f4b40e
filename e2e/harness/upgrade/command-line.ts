import { outputOf, runToEnd } from '../command.ts';

/** A command, and then each of its flags with a value that it takes. */
export type CommandLine = string[];

const UNKNOWN_FLAG = '--no-such-flag';

/** The entries under a heading of `--help`, each on one line. */
function entriesUnder(heading: string, help: string): string[] {
  const section = help.split('\n\n').find((text) => text.startsWith(`${heading}:\n`)) ?? '';
  const [, ...entries] = section.replaceAll(/\n {3,}/g, ' ').split('\n  ');
  return entries;
}

/** Each spelling of a flag, with each of its choices, or else its default. */
function usesOf(entry: string): string[] {
  const [, short, long, placeholder] = /^(?:(-\w), )?(\S+)(?: [<[](\w+)[>\]])?/.exec(entry) ?? [];
  const names = [short ?? [], long ?? []].flat();
  if (!placeholder) return names;
  const choices = /choices: (.*?)(, default|\))/.exec(entry)?.[1]?.match(/\w+/g);
  const values = choices ?? [/default: "?([^\s",)]+)"?[,)]/.exec(entry)?.[1] ?? placeholder];
  const uses = names.flatMap((name) => values.flatMap((value) => (name === long ? `${name}=${value}` : [name, value])));
  return entry.startsWith(`${long} [`) ? [...names, ...uses] : uses;
}

/** All that a build's `--help` offers. */
export async function commandLinesOf(program: string[]): Promise<CommandLine[]> {
  const names = entriesUnder('Commands', await outputOf([...program, '--help'])).map((it) => it.replace(/ .*/s, ''));
  const lines: CommandLine[] = [];
  for (const name of names.filter((it) => it !== 'help')) {
    const flags = entriesUnder('Options', await outputOf([...program, name, '--help'])).flatMap(usesOf);
    lines.push([name, ...flags.filter((flag) => flag !== '-h' && flag !== '--help')]);
  }
  return lines;
}

/** Empty if the build accepts it. The first flag at fault is named, so a bad one at the end shows that, and runs nothing. */
export async function refusalOf(program: string[], line: CommandLine, env: NodeJS.ProcessEnv): Promise<string> {
  const { exitCode, stderr } = await runToEnd([...program, ...line, UNKNOWN_FLAG], env);
  const help = await runToEnd([...program, 'help', ...line.slice(0, 1)]);
  const isAccepted = stderr.includes(`unknown option '${UNKNOWN_FLAG}'`) && help.exitCode === 0;
  return isAccepted ? '' : `${line[0]} exited with ${exitCode}: ${stderr}`;
}
