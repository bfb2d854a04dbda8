#!/usr/bin/env bash
# Where a ping spends its time on five kinds of path. See README.md.
set -euo pipefail
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

# wire NAME NETWORK NETWORK: hosts NAME-a and NAME-b, behind the devices a and b of NAME.
wire() {
  local end networks=("${@:2}") number=0
  ip netns add "$1"
  for end in a b; do
    local network=${networks[number++]}
    ip netns add "$1-$end"
    ip -n "$1" link add name $end up type veth peer eth0 netns "$1-$end"
    ip -n "$1-$end" -batch - <<END
link set eth0 up
address add $network.$number/24 dev eth0
route add default via $network.9
END
  done
}

route() {
  wire "$1" 198.18.1 198.18.2
  ip -n "$1" -batch - <<<$'address add 198.18.1.9/24 dev a\naddress add 198.18.2.9/24 dev b'
  on "$1" bash -c 'echo 1 >/proc/sys/net/ipv4/ip_forward'
}

# trace NAME ADDRESS
trace() {
  echo "== $1"
  await "$1 to carry a ping" on "$1-a" ping -c 1 -W 1 "$2"
  "$flowtier" hops "icmp,icmp_type=8,nw_dst=$2" --journeys 1 >/run/report 2>/run/started &
  local tracer=$!
  await "the tracer" grep tracing /run/started
  on "$1-a" ping -q -c 200 -i 0.002 "$2" >/dev/null
  kill -TERM $tracer
  wait $tracer
  cat /run/report
  expect passes "all 200 pings are followed to $1-b" grep -E " $1-b/[a-z0-9]+ (receive|done) .* 200 " /run/report
  rm /run/started
  echo
}

wire bridged 198.18.1 198.18.1
ip -n bridged -batch - <<<$'link add br0 up type bridge\nlink set dev a master br0\nlink set dev b master br0'
trace bridged 198.18.1.2

route routed
trace routed 198.18.2.2

route nat
on nat nft 'table ip nat { chain post { type nat hook postrouting priority 0; masquerade; }; }'
trace nat 198.18.2.2

route vxlan
ip -n vxlan-a -batch - <<<$'link add vx up type vxlan id 1 dstport 4789 remote 198.18.2.2\naddress add 198.18.3.1/24 dev vx'
ip -n vxlan-b -batch - <<<$'link add vx up type vxlan id 1 dstport 4789 remote 198.18.1.1\naddress add 198.18.3.2/24 dev vx'
trace vxlan 198.18.3.2

wire switched 198.18.1 198.18.1
start_switch switched
FLOWTIER_SERVER=unix:/run/switched.sock
ft port add a
ft port add b
ft rule add 'in_port=a actions=output:b'
ft rule add 'in_port=b actions=output:a'
trace switched 198.18.1.2
