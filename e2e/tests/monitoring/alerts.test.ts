import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { registeredMetrics, shippedAlerts } from '../../../tools/reference/metrics.ts';
import { runToEnd } from '../../harness/command.ts';
import { writeTree } from '../../harness/dedicated/files.ts';
import { ALERT_CASES } from './alert-cases.ts';

const alerts = shippedAlerts();
const exported = new Map(registeredMetrics().map(({ name, labelNames }) => [name, labelNames]));
const folder = mkdtempSync(join(tmpdir(), 'alerts-'));
afterAll(() => rmSync(folder, { recursive: true }));

const labelsIn = (selector) => [...selector.matchAll(/(\w+)(?:=~?|![=~])"/g)].map(([, name]) => name);

test('every alert has a case in which it fires, and one in which it does not', () => {
  const tested = Object.entries(ALERT_CASES).filter(([, { fires, quiet }]) => fires.length > 0 && quiet.length > 0);
  expect(tested.map(([name]) => name).sort()).toEqual(alerts.map(({ alert }) => alert).sort());
});

test.each(alerts)('$alert uses only metrics and labels that the operator exports', ({ alert, expr }) => {
  const grouped = [...expr.matchAll(/\b(?:by|on) \((.*?)\)/g)].flatMap(([, names]) => names.split(/, */));
  const selectors = [...expr.matchAll(/(capi_hetzner_\w+)(\{.*?\})?/g)];
  expect(selectors).not.toEqual([]);
  for (const [, name, matchers = ''] of selectors)
    expect(exported.get(name)).toEqual(expect.arrayContaining([...grouped, ...labelsIn(matchers)]));

  // A case must not pass on series that the operator would never serve. Prometheus adds the pod.
  const { fires, quiet } = ALERT_CASES[alert];
  for (const series of [...fires.map((each) => each.series), ...quiet].flatMap(Object.keys)) {
    const labels = labelsIn(series).filter((name) => name !== 'pod');
    expect(new Set(labels)).toEqual(
      new Set(exported.get(`capi_hetzner_${series.split('{')[0]}`) ?? ['no such metric']),
    );
  }
});

/** In the format of `promtool test rules`. A label that the alert lacks would show in a text as `undefined`. */
function testsOf({ alert, labels: own, annotations }) {
  const { step = 'm', fires, quiet } = ALERT_CASES[alert];
  const input = (series) =>
    Object.entries(series).map(([name, values]) => ({ series: `capi_hetzner_${name}`, values }));
  const at = (time, expected = []) => ({ alertname: alert, eval_time: `${time}${step}`, exp_alerts: expected });
  const firing = fires.map(({ series, at: time, labels = {}, value }) => {
    const fill = (text) =>
      text.replaceAll(/\{\{ \$(?:labels\.(\w+)|value).*?\}\}/g, (_, name) => (name ? labels[name] : value));
    const texts = { summary: fill(annotations.summary), description: fill(annotations.description) };
    const expected = { exp_labels: { ...labels, ...own }, exp_annotations: texts };
    return { input_series: input(series), alert_rule_test: [at(time - 1), at(time, [expected])] };
  });
  const throughout = Array.from({ length: fires[0].at + 6 }, (_, time) => at(time));
  const silent = quiet.map((series) => ({ input_series: input(series), alert_rule_test: throughout }));
  const interval = `1${step}`;
  return { evaluation_interval: interval, tests: [...firing, ...silent].map((each) => ({ interval, ...each })) };
}

// `make tools` brings promtool wherever there is apt-get.
const has = (program) => !spawnSync(program, ['--version']).error;
const testWithPromtool = has('promtool') || has('apt-get') ? test : test.skip;

testWithPromtool.each(alerts)('$alert fires when it should, and only then', async (rule) => {
  const [rules, tests] = [`${rule.alert}.yaml`, `${rule.alert}.test.yaml`];
  writeTree(folder, {
    [rules]: JSON.stringify({ groups: [{ name: 'capi-hetzner', rules: [rule] }] }),
    [tests]: JSON.stringify({ rule_files: [rules], ...testsOf(rule) }),
  });
  const { exitCode, stdout, stderr } = await runToEnd(['promtool', 'test', 'rules', join(folder, tests)]);
  expect(stdout + stderr).toContain('SUCCESS');
  expect(exitCode).toBe(0);
});
