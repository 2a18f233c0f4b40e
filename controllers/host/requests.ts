import { HetznerBareMetalHost } from '../../api/hetzner-bare-metal-host.ts';
import { HAND_OVER_ANNOTATION, KEEP_NODE_ANNOTATION, RELEASE_ANNOTATION } from '../../api/names.ts';
import {
  confirmedUntil,
  dateConfirmations,
  hasNewConfirmation,
  whyUnconfirmed,
} from '../../domain/hosts/confirmations.ts';
import { noteRemovedRequests, repeatedRequestsOf } from '../../domain/hosts/requests.ts';
import type { HostScope } from './scope.ts';

// Decides which one-time request annotations take effect. Each one that is ignored gets a Warning.

const HOW_TO_RENEW = 'To have it act, set it with a new value, such as by appending " # 2" (text after # is ignored)';

/** Call before anything acts on a request. */
export async function readRequests(host: HostScope): Promise<void> {
  const { scope } = host;
  const repeated = repeatedRequestsOf(scope.object);
  const { namespace, name } = scope.object.metadata;
  const stored = hasNewConfirmation(scope.object)
    ? await scope.runtime.store.client.get(HetznerBareMetalHost, { namespace, name })
    : undefined;
  await host.update((draft) => {
    noteRemovedRequests(draft);
    dateConfirmations(draft, scope.clock, stored);
  });
  scope.status.annotationsRead = true;
  for (const { annotation, value } of repeated) {
    scope.warn('RequestIgnored', `Ignored ${annotation}="${value}", which the host has had before. ${HOW_TO_RENEW}`);
  }
  // An old wipe-disk is not dropped, but stops the install: the user may count on that data being gone.
  for (const annotation of [RELEASE_ANNOTATION, HAND_OVER_ANNOTATION]) {
    if (!host.isAskedTo(annotation) || confirmedUntil(scope.object, annotation)) continue;
    const message = `Ignored ${annotation}, which ${whyUnconfirmed(scope.object, annotation)}. ${HOW_TO_RENEW}`;
    await host.fulfil(annotation);
    scope.warn(annotation === RELEASE_ANNOTATION ? 'ReleaseIgnored' : 'RequestIgnored', message);
  }
}

/**
 * Left in place, `release` would wipe the node when its machine is next missing for a moment, as during
 * `clusterctl move`.
 */
export async function dropIdleRequests(host: HostScope): Promise<void> {
  if (host.machine && host.isAskedTo(KEEP_NODE_ANNOTATION)) {
    await host.fulfil(KEEP_NODE_ANNOTATION);
    const message = `Ignored ${KEEP_NODE_ANNOTATION}, which is only for a host whose spec.status is lost or out of date, as after a restore. This host's is up to date`;
    host.scope.warn('KeepNodeIgnored', message);
  }
  if (host.provisioningState === 'deprovisioning' || host.state.heldFor || !host.isAskedTo(RELEASE_ANNOTATION)) return;
  await host.fulfil(RELEASE_ANNOTATION);
  const cause = `Ignored ${RELEASE_ANNOTATION}, which is only for a host whose machine no longer exists, or that is held for a pool`;
  host.scope.warn('ReleaseIgnored', `${cause}. To free a host in use, delete its Machine`);
}
