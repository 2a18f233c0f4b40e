#!/bin/bash
# A connection from the host to a Service's address starts out by the default route, and offers that route's segment
# size. kube-proxy then sends it through the vSwitch, which would drop the answer's large packets.
nft --file - <<END
table ip capi_hetzner
delete table ip capi_hetzner
table ip capi_hetzner {
  chain clamp { type filter hook postrouting priority mangle; tcp flags & syn == syn tcp option maxseg size set rt mtu; }
}
END
