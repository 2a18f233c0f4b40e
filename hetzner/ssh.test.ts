import { execFileSync, spawnSync } from 'node:child_process';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { renderScript } from './ssh.ts';

describe('renderScript', () => {
  const SYNTAX = [
    "'",
    '"',
    '\\',
    '$',
    '`',
    '\n',
    '\r',
    ' ',
    '\t',
    '*',
    '~',
    '!',
    '#',
    ';',
    '(',
    ')',
    '}',
    '[0]=',
    '$(echo ran)',
    '\x01',
    '\x7f',
    'é',
  ];
  const anyText = fc
    .string({ unit: fc.oneof(fc.constantFrom(...SYNTAX), fc.string({ unit: 'binary', maxLength: 2 })) })
    .filter((text) => !text.includes('\0'));

  test.each(['C', 'C.UTF-8'])('keeps any text as text in real bash, in the locale %s', (LC_ALL) => {
    const property = fc.property(anyText, fc.array(anyText), (one, many) => {
      const input = renderScript({ text: `printf '%s\\0' "$one" "\${many[@]}"`, variables: { one, many } });
      const output = execFileSync('bash', ['-s'], { input, env: { PATH: process.env.PATH, LC_ALL }, encoding: 'utf8' });
      expect(output.split('\0').slice(0, -1)).toEqual([one, ...many]);
    });
    fc.assert(property, { seed: 1, numRuns: 100 });
  });

  test('refuses NUL, which bash would drop', () => {
    expect(() => renderScript({ text: ':', variables: { name: 'a\0b' } })).toThrow('NUL');
  });

  test('runs nothing of a script that is cut short', () => {
    const whole = renderScript({ text: 'echo first\necho second' });
    expect(spawnSync('bash', ['-s'], { input: whole.slice(0, whole.indexOf('second')), encoding: 'utf8' }).stdout).toBe(
      '',
    );
  });
});
