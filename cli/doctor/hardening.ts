import { hasCode, type KubeClient } from '../../operator/client.ts';
import { namesOf, titleOf } from '../../operator/messages.ts';
import type { KubeObject, Resource } from '../../operator/objects.ts';
import type { Examination } from './examination.ts';
import { MANIFEST_KINDS, weaknessesOf } from './weaknesses.ts';

const CHECK = 'Hardening';
const PAGE = 'docs/reference/hardening.md#clusters-from-older-templates';

/** Only warns: such a cluster works, and its owner may have other safeguards. */
export async function checkHardening(exam: Examination, client: KubeClient): Promise<void> {
  const { cluster, hetznerCluster } = exam.objects;
  // Without a control plane it is from none of the templates.
  if (!cluster?.spec?.controlPlaneRef) return;
  const forbidden: string[] = [];
  const before = exam.findings.length;
  const list = (kind: Resource): Promise<KubeObject[]> =>
    client.list(kind, { namespace: cluster.metadata.namespace }).catch((error: unknown) => {
      // A management cluster for Talos has no kubeadm provider.
      if (hasCode(error, 404)) return [];
      if (!hasCode(error, 403)) throw error;
      forbidden.push(kind.plural);
      return [];
    });
  const all = (await Promise.all(MANIFEST_KINDS.map(list))).flat();
  if (forbidden.length > 0) {
    const message = `You may not list ${forbidden.sort().join(', ')}, so they were not checked`;
    exam.note(CHECK, 'warning', message, 'run doctor with a kubeconfig that may');
  }
  for (const { finding, remedy, objects } of weaknessesOf(cluster, hetznerCluster, all)) {
    const titles = namesOf([...new Set(objects.map(titleOf))]);
    exam.note(CHECK, 'warning', `${finding}: ${titles}`, `${remedy}. Read ${PAGE} first`);
  }
  if (exam.findings.length === before) exam.note(CHECK, 'ok', 'It has none of the weaknesses of older templates');
}
