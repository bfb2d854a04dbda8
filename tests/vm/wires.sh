# Gives a guest NICs with real drivers. To be sourced after bazel/setup.sh.
#
# A wire is two taps on a bridge, in a network namespace of QEMU's own. The guest has the NIC under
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

# lay_wires KIND...: makes the taps and bridges. Only ever run in a new network namespace.
lay_wires() {
  local kind n=0 queues tap
  # It would drop damaged IP packets, which the guest is to see.
  sysctl -qe net.bridge.bridge-nf-call-{ip,ip6,arp}tables=0 net.ipv6.conf.default.disable_ipv6=1
  for kind; do
    n=$((n + 1)) queues=
    ((WIRE_QUEUES[$kind] == 1)) || queues=multi_queue
    echo "link add wire$n up type bridge mcast_snooping 0"
    echo "tuntap add eth$n mode tap $queues"
    echo "tuntap add far$n mode tap"
    for tap in "eth$n" "far$n"; do
      echo "link set $tap mtu $WIRE_MTU master wire$n up"
      # Link-local groups pass too, but for pause frames, which a bridge never forwards.
      echo "link set $tap type bridge_slave learning off group_fwd_mask 0xfffd"
    done
  done | ip -batch -
}

# Run, not sourced: `wires.sh KIND,... COMMAND...` lays the wires, then becomes the command.
if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
  set -euo pipefail
  IFS=, read -ra kinds <<<"$1"
  lay_wires "${kinds[@]}"
  exec "${@:2}"
fi
