#!/usr/bin/env bash
# Longest-prefix forwarding over 750,000 routes. See README.md.
set -euo pipefail
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

mac=02:00:00:00:00:fe
routes_rightly() { on outside python3 ../probe.py client $mac </run/probes | cmp - /run/expected; }

start_switch
ip netns add outside
for port in client east west; do
  ft port add $port --type internal
  ip link set $port netns outside
  ip -n outside link set $port addrgenmode none
  ip -n outside link set $port up
done
python3 routes.py /run
head -n 3 /run/rules
ft rule load /run/rules
ft rule add "dl_dst=$mac actions=goto_table:1"

echo
read -r _ _ address _ </run/expected
ft explain "in_port=client,dl_dst=$mac,icmp,nw_dst=$address"

echo
expect passes "2,000 random addresses each take their longest prefix" routes_rightly
expect passes "over 95% of them stay in the kernel" mostly_in_kernel
head -n 3 /run/expected

echo
ft status

echo
ft rule add "dl_dst=$mac,pin=user actions=goto_table:1"
expect passes "the userspace path does the same" routes_rightly
