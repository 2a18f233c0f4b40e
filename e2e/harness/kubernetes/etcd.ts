import assert from 'node:assert';

// Straight to a control plane's etcd, over its JSON gateway. Keys and values are in base64.

/** The most that etcd takes in one transaction. */
const CHANGES_AT_ONCE = 128;
/** The API server keeps a key for compaction outside this range, and crashes if that goes. */
const OBJECTS = { key: btoa('/registry/'), range_end: btoa('/registry0') };

export interface Entry {
  key: string;
  value: string;
  mod_revision: string;
}

async function call<T>(etcdUrl: string, method: string, request: object): Promise<T> {
  const reply = await fetch(`${etcdUrl}/v3/kv/${method}`, { method: 'POST', body: JSON.stringify(request) });
  const text = await reply.text();
  assert(reply.ok, text);
  return JSON.parse(text);
}

export async function changeEtcd(etcdUrl: string, changes: object[]): Promise<void> {
  for (let start = 0; start < changes.length; start += CHANGES_AT_ONCE) {
    await call(etcdUrl, 'txn', { success: changes.slice(start, start + CHANGES_AT_ONCE) });
  }
}

export async function snapshotOf(etcdUrl: string, options: object = {}): Promise<Entry[]> {
  return (await call<{ kvs: Entry[] }>(etcdUrl, 'range', { ...OBJECTS, ...options })).kvs;
}

/** With its watch cache off, a running API server follows at once. */
export async function restoreSnapshot(etcdUrl: string, snapshot: Entry[]): Promise<void> {
  const present = await snapshotOf(etcdUrl, { keys_only: true });
  const revisions = new Map(present.map(({ key, mod_revision }) => [key, mod_revision]));
  const kept = new Set(snapshot.map(({ key }) => key));
  const added = present.filter(({ key }) => !kept.has(key));
  const changed = snapshot.filter(({ key, mod_revision }) => revisions.get(key) !== mod_revision);
  await changeEtcd(etcdUrl, [
    ...added.map(({ key }) => ({ request_delete_range: { key } })),
    ...changed.map(({ key, value }) => ({ request_put: { key, value } })),
  ]);
}
