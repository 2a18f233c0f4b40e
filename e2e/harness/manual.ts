import { readFileSync } from 'node:fs';

export interface ShellBlock {
  /** The nearest one above it. */
  heading: string;
  commands: string;
}

/** `page` is a path under docs/, with no extension. */
export function shellBlocksOf(page: string): ShellBlock[] {
  const sections = readFileSync(`docs/${page}.md`, 'utf8').split(/^#{2,} /m);
  return sections.flatMap((text) =>
    [...text.matchAll(/```sh\n([^]*?)```/g)].map(([, commands = '']) => ({
      heading: text.slice(0, text.indexOf('\n')),
      commands,
    })),
  );
}
