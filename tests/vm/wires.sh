# Gives a guest NICs with real drivers. To be sourced after bazel/setup.sh.
#
# A wire is two taps back to back, in a network namespace of QEMU's own. The guest has the NIC under
# test on one tap, and on the other a virtio-net with no offloads, which passes frames as they are.
# shellcheck shell=bash

WIRE_MTU=9700
declare -A WIRE_DEVICES=(
  [igb]=igb
  # Zero-copy takes the last two.
  [virtio]='virtio-net-pci,mq=on,vectors=10,disable-legacy=on,iommu_platform=on,queue_reset=on'
)
declare -A WIRE_QUEUES=([igb]=1 [virtio]=4)
FAR_DEVICE=virtio-net-pci,ctrl_vlan=off,rx_queue_size=1024

# wire_options KIND...: prints QEMU's options, one a line. `guest` names the NICs by their addresses.
wire_options() {
  local kind n=0 tap=tap,script=no,downscript=no
  for kind; do
    n=$((n + 1))
    printf '%s\n' \
      -netdev "$tap,id=eth$n,ifname=eth$n,queues=${WIRE_QUEUES[$kind]}" \
      -device "${WIRE_DEVICES[$kind]},netdev=eth$n,mac=52:54:00:00:00:0$n,romfile=" \
      -netdev "$tap,id=far$n,ifname=far$n,vnet_hdr=off" \
      -device "$FAR_DEVICE,netdev=far$n,mac=52:54:00:00:01:0$n,romfile="
  done
}

# lay_wires KIND...: makes the taps and joins them. Only ever run in a new network namespace.
lay_wires() {
  local kind n=0 queues
  sysctl -qe net.ipv6.conf.default.disable_ipv6=1
  for kind; do
    n=$((n + 1)) queues=
    ((WIRE_QUEUES[$kind] == 1)) || queues=multi_queue
    ip -batch - <<END
tuntap add eth$n mode tap $queues
tuntap add far$n mode tap
link set eth$n mtu $WIRE_MTU up
link set far$n mtu $WIRE_MTU up
END
    redirect "eth$n" "far$n"
    redirect "far$n" "eth$n"
  done
}

# redirect FROM TO: passes on every frame. A bridge would drop some, such as those from a group address.
redirect() {
  tc qdisc add dev "$1" clsact
  tc filter add dev "$1" ingress protocol all u32 match u32 0 0 action mirred egress redirect dev "$2"
}

# Run, not sourced: `wires.sh KIND,... COMMAND...` lays the wires, then becomes the command.
if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
  set -euo pipefail
  IFS=, read -ra kinds <<<"$1"
  lay_wires "${kinds[@]}"
  exec "${@:2}"
fi
