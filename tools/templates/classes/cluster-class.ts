import { autoscalerAnnotations } from '../autoscaling.ts';
import {
  CLUSTER_ANNOTATIONS,
  CORE,
  DELETION,
  HTTP_CHECK_METADATA,
  healthCheck,
  INFRASTRUCTURE,
  MAX_IN_FLIGHT,
  MAX_UNHEALTHY,
  type Manifest,
  MIN_READY_SECONDS,
  manifest,
  POOL_ROLLOUT,
  STARTUP_SECONDS,
  templateRef,
} from '../parts.ts';
import type { NodeTemplates } from './nodes.ts';

/** Templates are immutable, so each change to one needs a new name if it is to apply over an older class. */
export interface ClassParts {
  cluster: Manifest;
  /** It shares `reboot` with one of the workers. */
  controlPlane: NodeTemplates;
  /** Each class of workers is named after its servers. */
  workers: NodeTemplates[];
  variables: object[];
  patches: object[];
}

export function clusterTemplate(name: string, spec: object): Manifest {
  return manifest(INFRASTRUCTURE, 'HetznerClusterTemplate', name, {
    template: { metadata: { annotations: CLUSTER_ANNOTATIONS }, spec },
  });
}

function workerClass({ servers, machine, config, reboot }: NodeTemplates): object {
  const { checks, remediation } = healthCheck(STARTUP_SECONDS[servers], reboot, MAX_UNHEALTHY.workers);
  return {
    class: servers,
    metadata: { annotations: autoscalerAnnotations(servers) },
    bootstrap: { templateRef: templateRef(config) },
    infrastructure: { templateRef: templateRef(machine) },
    healthCheck: { checks, remediation: { ...remediation, maxInFlight: MAX_IN_FLIGHT } },
    minReadySeconds: MIN_READY_SECONDS,
    deletion: DELETION,
    rollout: POOL_ROLLOUT[servers],
  };
}

/** The class, after its templates. */
export function clusterClass(
  name: string,
  { cluster, controlPlane, workers, variables, patches }: ClassParts,
): Manifest[] {
  const spec = {
    infrastructure: { templateRef: templateRef(cluster) },
    controlPlane: {
      // It reaches running machines too. A load balancer that waited for their successors would keep health checks off.
      metadata: HTTP_CHECK_METADATA,
      templateRef: templateRef(controlPlane.config),
      machineInfrastructure: { templateRef: templateRef(controlPlane.machine) },
      healthCheck: healthCheck(STARTUP_SECONDS[controlPlane.servers], controlPlane.reboot),
      deletion: DELETION,
    },
    workers: { machineDeployments: workers.map(workerClass) },
    variables,
    patches,
  };
  return [
    cluster,
    controlPlane.config,
    controlPlane.machine,
    ...workers.flatMap(({ machine, config, reboot }) => [machine, config, reboot]),
    manifest(CORE, 'ClusterClass', name, spec),
  ];
}
