export const code = (value: unknown): string =>
  `\`${typeof value === 'string' && value !== '' ? value : JSON.stringify(value)}\``;
export const escaped = (text = ''): string => text.replaceAll(/[<|*]/g, '\\$&');

export function table(titles: string[], rows: string[][]): string {
  return [titles, titles.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

export function page(source: string, title: string, blocks: string[]): string {
  return `${[`<!-- Generated from ${source} by \`make generate\`. -->`, `# ${title}`, ...blocks].join('\n\n')}\n`;
}
