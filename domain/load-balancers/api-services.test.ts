import { expect, test } from '@jest/globals';
import { apiService } from './api-services.ts';

const times = (interval, timeout) => ({ interval, timeout });

test.each([
  [{ intervalSeconds: 5 }, undefined, times(5, 5)],
  [{ intervalSeconds: 3 }, times(5, 4), times(3, 3)],
  [{ intervalSeconds: 30 }, times(5, 4), times(30, 4)],
  [{ timeoutSeconds: 20 }, times(5, 4), times(20, 20)],
])("the API server's check with %j, over %j, has a timeout within its interval", (healthCheck, present, expected) => {
  const spec = { port: 6443, healthCheck: { protocol: 'tcp', ...healthCheck } };
  const service = present && { health_check: { protocol: 'tcp', port: 6443, retries: 3, ...present } };
  expect(apiService(spec, 443, service).health_check).toMatchObject(expected);
});
