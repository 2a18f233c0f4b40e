import { isDeepStrictEqual } from 'node:util';
import { type Annotations, annotationInvalid } from '../../domain/balancers/annotations.ts';
import { ignoredAnnotations } from '../../domain/balancers/service-spec.ts';
import { type CloudWriter, perform } from '../../domain/ownership/converge.ts';
import { hasOthersLabels, isOfServices, selectorOf } from '../../domain/ownership/labels.ts';
import type { Certificate } from '../../hetzner/cloud/certificates.ts';
import { withName } from '../../hetzner/cloud/collection.ts';
import type { LoadBalancer } from '../../hetzner/cloud/load-balancers.ts';
import { withID } from '../../hetzner/inventory.ts';
import { keyOf } from '../../operator/objects.ts';
import { NotReady, Stalled, Waiting } from '../../operator/outcomes.ts';
import type { ServiceScope } from './service-scope.ts';

const ISSUANCE_POLL_MS = 15_000;

/** The IDs that the Service names, if it may use them. Undefined if it wants a managed certificate instead. */
export async function uploadedCertificates(
  scope: ServiceScope,
  { project }: CloudWriter,
  own: Annotations,
  annotations: Annotations,
  balancer?: LoadBalancer,
): Promise<number[] | undefined> {
  if (annotations.protocol !== 'https') return [];
  if (annotations['certificate-type'] === 'managed') {
    if (annotations['http-managed-certificate-domains']) return undefined;
    throw annotationInvalid('http-managed-certificate-domains', 'is needed for a managed certificate: set it');
  }
  const names = annotations['http-certificates'];
  if (!names)
    throw annotationInvalid('http-certificates', 'is needed for https: set it, or certificate-type to managed');
  const listed = await project.certificates.read(
    scope.owner,
    names.flatMap((name) => [withID(name), withName(name)]),
  );
  const allowed = scope.cluster.spec.cloudProvider?.allowedCertificates?.map((name) => name.trim()) ?? [];
  // What its balancer serves already was chosen while the cluster held the token itself.
  const inUse = balancer?.services.flatMap(({ http }) => http?.certificates ?? []) ?? [];
  const isAllowed = ({ id, name }: Certificate): boolean =>
    !own['http-certificates'] || allowed.includes(name) || allowed.includes(String(id)) || inUse.includes(id);
  const ids = names.map((name) => {
    const certificate = listed.find(({ id }) => String(id) === name) ?? listed.find((each) => each.name === name);
    if (certificate && isAllowed(certificate)) return certificate.id;
    // One message for both, so that a tenant cannot probe for the project's certificates.
    const cure = 'correct it, or have it listed in cloudProvider.allowedCertificates';
    throw new Stalled('NotAllowed', `The certificate "${name}" does not exist, or is not allowed: ${cure}`);
  });
  return [...new Set(ids)];
}

/** The Service's own certificate, which Hetzner issues and renews; or why it cannot be used yet. */
export async function managedCertificate(
  scope: ServiceScope,
  writer: CloudWriter,
  annotations: Annotations,
): Promise<number[] | NotReady> {
  const { owner, cluster, service } = scope;
  const { certificates } = writer.project;
  const domains = annotations['http-managed-certificate-domains'] ?? [];
  const listed = (await certificates.read(owner, [scope.term])).find((each) => !hasOthersLabels(cluster, each));
  const create = async (): Promise<Certificate> => {
    const name = annotations['http-managed-certificate-name'] ?? `ccm-managed-certificate-${service.metadata.uid}`;
    const [found] = await certificates.search({ label_selector: selectorOf(scope.labels) });
    return found ?? certificates.createManaged({ name, labels: scope.labels, domain_names: domains });
  };
  const what = `issue a certificate for Service ${keyOf(service.metadata)}`;
  let certificate: Certificate;
  try {
    certificate = listed ?? (await perform(writer, { reason: 'CertificateCreated', what, apply: create }));
  } catch (error) {
    if (error instanceof NotReady) return error;
    throw error;
  }
  const { id, labels, domain_names, status } = certificate;
  if (!isOfServices(cluster, certificate)) {
    const apply = (): Promise<unknown> => certificates.update(id, { labels: { ...labels, ...scope.labels } });
    await perform(writer, {
      reason: 'CertificateAdopted',
      what: `put the Service's labels on certificate ${id}`,
      apply,
    });
  }
  if (!isDeepStrictEqual(domain_names.toSorted(), domains.toSorted())) {
    scope.warnings.push(
      ...ignoredAnnotations(
        ['http-managed-certificate-domains'],
        'the certificate exists with other domains; create the Service again',
      ),
    );
  }
  if (status?.issuance === 'failed') {
    return new Stalled(
      'CertificateNotIssued',
      `Hetzner has failed to issue certificate ${id}: check that its domains' zone is at Hetzner, and delete it there`,
    );
  }
  if (status?.issuance !== 'pending') return [id];
  await certificates.get(owner, id, { pollMs: ISSUANCE_POLL_MS });
  return new Waiting('CertificateNotIssued', `Waiting for Hetzner to issue certificate ${id}`);
}
