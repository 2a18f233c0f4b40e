const NAME = 'hcloud-cloud-controller-manager';

/** In place of the manifest of Hetzner's cloud controller, which a user downloads as ccm.yaml. */
export const HCCM_MANIFEST = `apiVersion: apps/v1
kind: Deployment
metadata: {name: ${NAME}, namespace: kube-system}
spec:
  selector: {matchLabels: {app: ${NAME}}}
  template:
    metadata: {labels: {app: ${NAME}}}
    spec: {containers: [{name: ${NAME}, image: none}]}
`;
