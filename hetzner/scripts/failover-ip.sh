#!/bin/bash
# Runs on a control plane, and keeps the cluster's failover address on it for as long as its own API server answers.
# A server that has the address dials itself for the endpoint, so it must not have it while it needs another's answer.
served=/etc/capi-hetzner/api-server-has-answered
tolerated_failures=10

api_server_answers() {
  local status
  status=$(curl --silent --insecure --noproxy '*' --max-time 3 --output /dev/null --write-out '%{http_code}' \
    "https://127.0.0.1:$PORT/livez") || return 1
  # With anonymous requests switched off, 401 is the only answer there is. 403 comes until it has read its roles from etcd.
  [[ $status == @(200|401) ]]
}

# On the loopback interface, neither the kubelet nor a CNI takes it for the node's own.
add_address() {
  ip address replace "$ADDRESS/32" dev lo
}

awaits_init() {
  [[ -n $IS_FIRST && ! -e $served ]]
}

follow_api_server() {
  local failures=0
  while true; do
    if api_server_answers; then
      failures=0
      add_address
      [[ -e $served ]] || touch "$served"
    elif ! awaits_init && ((++failures == tolerated_failures)); then
      ip address delete "$ADDRESS/32" dev lo 2>/dev/null || true
    fi
    sleep "$INTERVAL"
  done
}

type curl >/dev/null || echo "$ADDRESS cannot follow the API server until curl is installed" >&2
# kubeadm init dials the endpoint, and there is no other server to answer.
if awaits_init; then add_address; fi
follow_api_server &
