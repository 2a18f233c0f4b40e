import type { HetznerCluster } from '../../api/hetzner-cluster.ts';
import { conditionOf } from '../../operator/conditions.ts';
import type { Stalled } from '../../operator/outcomes.ts';
import { parseSelector } from '../hosts/selector.ts';
import {
  ANNOTATION_NAMES,
  type AnnotationName,
  type Annotations,
  annotationInvalid,
  annotationsOf,
  readDefaults,
} from './annotations.ts';
import { ANNOTATION_PREFIX, APPLIED_ANNOTATION, type KubeService, SERVICE_CONDITION } from './kubernetes-service.ts';
import {
  idleAnnotations,
  ignoredAnnotations,
  ignoredFields,
  type ListenerInput,
  namedSettings,
  type Warning,
} from './service-spec.ts';
import { isRestricted } from './source-ranges.ts';

// What a Service asks for, from its fields, its annotations and the cluster's defaults.

export interface ServiceRequest extends ListenerInput {
  /** The annotations without the cluster's defaults. */
  own: Annotations;
  /** It has source ranges that nothing enforces. */
  isRestricted: boolean;
  warnings: Warning[];
  /** A value cannot be read. A guess might expose the Service, so its settings stay, and only its targets move. */
  problem?: Stalled;
}

/** What `APPLIED_ANNOTATION` holds. A tenant can write it, so it says nothing that an annotation could not. */
interface Applied {
  /** The load balancer's ID. It is used only to read the load balancer, never as proof of ownership. */
  id?: number;
  /** The settings that annotations have decided. */
  settings: AnnotationName[];
  /** The last node-selector annotation that could be read. */
  nodeSelector?: string;
}

const NETWORK_ZONE = /^[a-z]{2}-[a-z]+$/;

export function appliedTo({ metadata }: KubeService): Applied {
  try {
    const { id, settings, nodeSelector } = JSON.parse(metadata.annotations?.[APPLIED_ANNOTATION] ?? '{}');
    return {
      id: Number.isSafeInteger(id) && id > 0 ? id : undefined,
      settings: ANNOTATION_NAMES.filter((name) => Array.isArray(settings) && settings.includes(name)),
      nodeSelector: typeof nodeSelector === 'string' ? nodeSelector : undefined,
    };
  } catch {
    return { settings: [] };
  }
}

/** The text of `APPLIED_ANNOTATION`. A dropped setting stays in it until the load balancer `isSettled`. */
export function appliedText(request: ServiceRequest, id: number, isSettled: boolean): string {
  const { service, annotations, dropped, problem } = request;
  if (problem) return JSON.stringify({ ...appliedTo(service), id });
  const settings = [...namedSettings(service, annotations), ...(isSettled ? [] : dropped)];
  return JSON.stringify({
    id,
    settings: ANNOTATION_NAMES.filter((name) => settings.includes(name)),
    nodeSelector: service.metadata.annotations?.[`${ANNOTATION_PREFIX}node-selector`],
  } satisfies Applied);
}

/** For a Service with no load balancer: whether another controller, such as MetalLB, has given it an address. */
export function isServedByAnother(service: KubeService): boolean {
  const wasOurs = appliedTo(service).id || conditionOf(service, SERVICE_CONDITION)?.status === 'True';
  return Boolean(service.status?.loadBalancer?.ingress?.length) && !wasOurs;
}

export function requestOf(cluster: HetznerCluster, service: KubeService): ServiceRequest {
  const { values: own, unknown, invalid } = annotationsOf(service);
  const [defaults, applied] = [readDefaults(cluster), appliedTo(service)];
  // A zone replaces the default location. People also write their network's name there.
  const hasZone = NETWORK_ZONE.test(own['network-zone'] ?? '');
  const annotations = { ...defaults.values, ...(hasZone && { location: undefined }), ...own };
  // A default does not stand in for a value that cannot be read.
  for (const name of invalid.keys()) delete annotations[name];
  if (invalid.has('node-selector')) annotations['node-selector'] = parseSelector(applied.nodeSelector ?? '');

  const idle = idleAnnotations(annotations);
  const [unreadable] = [...invalid].filter(([name]) => !idle.some(([names]) => names.includes(name)));
  const problem = unreadable ? annotationInvalid(unreadable[0], `must be ${unreadable[1]}`) : defaults.problem;
  const named = namedSettings(service, annotations);
  const isGiven = (name: AnnotationName): boolean => Boolean(own[name]) || invalid.has(name);
  return {
    service,
    own,
    annotations,
    dropped: problem ? [] : applied.settings.filter((name) => !named.includes(name)),
    isRestricted: isRestricted(service),
    problem,
    warnings: [
      ...ignoredAnnotations(unknown, 'not supported'),
      ...(problem ? [] : idle.flatMap(([names, why]) => ignoredAnnotations(names.filter(isGiven), why))),
      ...ignoredFields(service),
    ],
  };
}
