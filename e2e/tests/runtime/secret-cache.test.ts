import { expect, jest, test } from '@jest/globals';
import { Secret } from '../../../operator/objects.ts';
import { SecretIndex, secretText } from '../../../operator/secrets.ts';
import { secret } from '../../harness/manifests.ts';
import { run } from './controllers.ts';
import { addWidget, useWorkshop, Widget } from './widgets.ts';

const workshop = useWorkshop();

test.concurrent("a Secret's data is fetched only for its users, once for each version, and dropped after the last", async () => {
  const reconcile = async (scope) => {
    const used = scope.object.spec.secret && (await scope.secret(scope.object.spec.secret));
    scope.status.value = used && secretText(used, 'value');
  };
  const { kube, store } = await run(workshop, { reconcile });
  const get = jest.spyOn(store.client, 'get');
  const fetched = () => get.mock.calls.filter(([resource]) => resource === Secret).map(([, { name }]) => name);
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': 'sesame' };
  const useIn = async (name: string, value: string) => {
    await kube.apply({ ...Widget, plural: undefined, metadata: { name }, spec: { secret: 'used' } });
    await kube.until(Widget, name, ({ status }) => status?.value === value);
  };
  await kube.apply(secret('unused', { value: 'sesame' }, { annotations }), secret('used', { value: 'one' }));
  for (const name of ['a', 'b']) await useIn(name, 'one');
  await kube.apply(secret('used', { value: 'two' }));
  for (const name of ['a', 'b']) await useIn(name, 'two');
  expect(fetched()).toEqual(['used', 'used']);
  expect(JSON.stringify(store.cache(SecretIndex).list())).not.toMatch(/"data"|sesame/);

  for (const name of ['a', 'b']) await kube.delete(Widget, name);
  await addWidget(kube, 'marker');
  await kube.untilReady(Widget, 'marker');
  await useIn('c', 'two');
  expect(fetched()).toHaveLength(3);
});
