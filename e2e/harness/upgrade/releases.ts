/** A release whose stored objects every later one must open. The Makefile builds the same commits. */
export interface Release {
  commit: string;
  /** Of its recorded cluster. Labels at Hetzner name it. */
  namespace: string;
  /** It has the built-in cloud provider, pools that keep their hosts, and failover addresses. */
  hasProviderPoolsAndFailover: boolean;
}

export const RELEASES: Release[] = [
  { commit: '7e99761', namespace: 'upgrade', hasProviderPoolsAndFailover: false },
  { commit: '7c8f2e1', namespace: 'upgrade-7c8f2e1', hasProviderPoolsAndFailover: true },
];
