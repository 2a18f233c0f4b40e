import { expect, jest, test } from '@jest/globals';
import fc from 'fast-check';
import { ALL_NAMESPACES, Index } from './indexes.ts';

const colours = ({ spec }) => spec.colours;
const widget = (namespace, name, ...colours) => ({ metadata: { namespace, name }, spec: { colours } });

test('after any changes, a lookup gives what a scan would', () => {
  const [namespace, colour] = [fc.constantFrom('a', 'b'), fc.constantFrom('red', 'green', 'a red', undefined)];
  const change = fc.tuple(namespace, fc.constantFrom('x', 'y', 'z'), fc.option(fc.array(colour, { maxLength: 3 })));
  const property = fc.property(
    fc.array(change),
    fc.constantFrom('a', ALL_NAMESPACES),
    colour,
    (changes, where, key) => {
      const [objects, index] = [new Map(), new Index(colours, new Map())];
      for (const [namespace, name, keys] of changes) {
        const [id, after] = [`${namespace}/${name}`, keys ? widget(namespace, name, ...keys) : undefined];
        index.update(id, objects.get(id), after);
        objects.set(id, after);
      }
      const scanned = [...objects.values()].filter(
        (each) => key && each?.spec.colours.includes(key) && [ALL_NAMESPACES, each.metadata.namespace].includes(where),
      );
      expect(new Set(index.list(where, key))).toEqual(new Set(scanned));
    },
  );
  fc.assert(property, { seed: 5512, numRuns: 500 });
});

test('a change reaches only those who watch its old or its new key', () => {
  const before = widget('a', 'x', 'red');
  const index = new Index(colours, new Map([['a/x', before]]));
  const watches = ['a red', 'a green', 'a blue', 'b red', '* green'].map((name) => {
    const listener = jest.fn();
    return { name, listener, stop: index.onChange(...name.split(' '), listener) };
  });
  watches[1].stop();
  index.update('a/x', before, widget('a', 'x', 'green'));
  expect(watches.filter(({ listener }) => listener.mock.calls.length > 0).map(({ name }) => name)).toEqual([
    'a red',
    '* green',
  ]);
});
