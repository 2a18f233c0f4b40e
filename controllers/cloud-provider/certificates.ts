import { isDeepStrictEqual } from 'node:util';
import type { Annotations } from '../../domain/load-balancers/annotations.ts';
import { ANNOTATION_PREFIX } from '../../domain/load-balancers/kubernetes-service.ts';
import { ignoredAnnotations } from '../../domain/load-balancers/service-spec.ts';
import { perform } from '../../domain/ownership/converge.ts';
import { hasOthersLabels, isOfServices } from '../../domain/ownership/labels.ts';
import { adoption, create, type Owner } from '../../domain/ownership/lifecycle.ts';
import { CERTIFICATE } from '../../domain/resources/service-load-balancer.ts';
import { withName } from '../../hetzner/cloud/collection.ts';
import { Stalled, Waiting } from '../../operator/outcomes.ts';
import type { ServiceScope } from './service-scope.ts';

const ISSUANCE_POLL_MS = 15_000;
const CREATE_REMEDY = `Check ${ANNOTATION_PREFIX}http-managed-certificate-domains, and that their DNS zone is at Hetzner`;

/** The Service's own certificate, which Hetzner issues and renews. Throws while it cannot be used. */
export async function managedCertificate(
  scope: ServiceScope,
  writer: Owner,
  annotations: Annotations,
): Promise<number[]> {
  const { owner, cluster, service } = scope;
  const { certificates } = writer.project;
  const domains = annotations['http-managed-certificate-domains'] ?? [];
  const name = annotations['http-managed-certificate-name'] ?? `ccm-managed-certificate-${service.metadata.uid}`;
  const listed = (await certificates.read(owner, [scope.term])).find((each) => !hasOthersLabels(cluster, each));
  if (!listed && (await certificates.read(owner, [withName(name)])).length > 0) {
    const remedy = `set ${ANNOTATION_PREFIX}http-managed-certificate-name to another`;
    throw new Stalled('NotAllowed', `Another certificate has the name "${name}": ${remedy}`);
  }
  const certificate =
    listed ??
    (await create(writer, CERTIFICATE, {
      name,
      remedy: ['HCloudChangeRefused', CREATE_REMEDY],
      send: (identity) => certificates.createManaged({ ...identity, domain_names: domains }),
    }));
  if (!isOfServices(cluster, certificate)) await perform(writer, adoption(writer, CERTIFICATE, certificate));
  const { id, domain_names, status } = certificate;
  if (!isDeepStrictEqual(domain_names.toSorted(), domains.toSorted())) {
    scope.warnings.push(
      ...ignoredAnnotations(
        ['http-managed-certificate-domains'],
        'the certificate exists with other domains; create the Service again',
      ),
    );
  }
  if (status?.issuance === 'failed') {
    throw new Stalled(
      'CertificateNotIssued',
      `Hetzner has failed to issue certificate ${id}: check that its domains' zone is at Hetzner, then delete the certificate at Hetzner to have it issued again`,
    );
  }
  if (status?.issuance !== 'pending') return [id];
  await certificates.get(owner, id, { pollMs: ISSUANCE_POLL_MS });
  throw new Waiting('CertificateNotIssued', `Waiting for Hetzner to issue certificate ${id}`);
}
