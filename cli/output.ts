import { Option } from 'commander';

/** What a command found. A command that could not do its work exits with `failed`. */
export const EXIT = { ok: 0, failed: 1, findings: 2 } as const;

/** `-o`. The first format is the default. */
export function outputOption(...formats: [string, ...string[]]): Option {
  return new Option('-o, --output <format>', 'how to print the result').choices(formats).default(formats[0]);
}

type Cell = string | number | boolean | null | undefined;

/** Names come from Robot and from nodes, so they must not break a line or steer the terminal. */
export function printable(text: string): string {
  return text.replaceAll(/[\p{C}\p{Zl}\p{Zp}]/gu, (character) => `\\u{${character.codePointAt(0)?.toString(16)}}`);
}

/** Aligned columns in kubectl's style. `columns` maps each heading to a row's cell. */
export function table<Row>(rows: Row[], columns: Record<string, (row: Row) => Cell>): string {
  const cells = rows.map((row) => Object.values(columns).map((cellOf) => printable(String(cellOf(row) ?? '')) || '-'));
  const lines = [Object.keys(columns).map((heading) => heading.toUpperCase()), ...cells];
  const widths = Object.keys(columns).map((_, column) => Math.max(...lines.map((line) => line[column]?.length ?? 0)));
  const align = (line: string[]): string => line.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('   ');
  return lines.map((line) => align(line).trimEnd()).join('\n');
}

/** Prints `result` as JSON if that was asked for, and else its readable form. */
export function print<Result>(format: string, result: Result, readable: (result: Result) => string): void {
  console.log(format === 'json' ? JSON.stringify(result, null, 2) : readable(result));
}
