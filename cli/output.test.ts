import { expect, test } from '@jest/globals';
import { table } from './output.ts';

test('aligns columns, marks empty cells and leaves no trailing blanks', () => {
  const rows = [
    { name: 'bm-1', cores: 0, note: 'cancelled' },
    { name: 'a-longer-name', cores: 16, note: undefined },
  ];
  expect(
    table(rows, { name: (row) => row.name, cores: (row) => row.cores, note: (row) => row.note }).split('\n'),
  ).toEqual(['NAME            CORES   NOTE', 'bm-1            0       cancelled', 'a-longer-name   16      -']);
});

test('shows line breaks and terminal escapes in a cell as text', () => {
  expect(table(['a\n\u001b[2Jb'], { name: (row) => row })).toBe('NAME\na\\u{a}\\u{1b}[2Jb');
});
