#!/bin/bash
# Usage: agent.sh MODE MTU ALL_PODS. Runs cni.sh, which $SET_UP holds, whenever the Nodes change.
set -uo pipefail
ranges='.items[] | select(.spec.podCIDR) | [.metadata.name, .spec.podCIDR, (.status.addresses[] | select(.type == "InternalIP").address)] | join(" ")'
done_for=
while sleep 3; do
  nodes=$(curl --silent --fail --max-time 20 --cacert /etc/kubernetes/pki/ca.crt --header @- \
    "https://$KUBERNETES_SERVICE_HOST/api/v1/nodes" <<<"Authorization: Bearer $TOKEN" | jq --raw-output "$ranges") || continue
  read -r _ own_pods own_address < <(grep "^$NODE " <<<"$nodes")
  [[ $nodes != "$done_for" && -n $own_address ]] || continue
  mapfile -t peers < <(awk -v node="$NODE" '$1 != node && $3 { print $2 "=" $3 }' <<<"$nodes")
  bash -c "$SET_UP" cni "$@" "$own_pods" "$own_address" "${peers[@]}" && done_for=$nodes
done
