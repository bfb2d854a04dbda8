#!/usr/bin/env bash
# A blocklist of 100,000 addresses in XDP, in front of the host's own stack. See README.md.
set -euo pipefail
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

mac=02:00:00:00:00:fe
probe() { on outside python3 ../probe.py eth0 $mac "$@"; }
filters_rightly() { probe </run/probes | cmp - /run/expected; }
dial() { on outside socat -u TCP:10.0.0.1:80,connect-timeout="$1" - | grep hello; }

# The server has the switch. All other addresses are behind its gateway, in `outside`.
ip netns add server
ip netns add outside
ip -n server link add nic address $mac type veth peer eth0 address 02:00:00:00:00:02 netns outside
on outside ethtool -K eth0 tx off txvlan off tx-vlan-stag-hw-insert off >/dev/null
ip -n outside -batch - <<<$'link set eth0 up\naddress add 10.0.0.2/24 dev eth0'
ip -n server -batch - <<END
link set nic up
address add 10.0.0.1/24 dev nic
route add default via 10.0.0.2
END
serve server 80 'echo hello'

start_switch server
FLOWTIER_SERVER=unix:/run/server.sock
python3 blocklist.py /run
head -n 3 /run/rules
ft rule load /run/rules
ft rule add 'table=1,priority=0 actions=host'
ft rule add 'actions=goto_table:1'
ft port add nic --hook xdp --fail host --force

echo
expect passes "the service answers" dial 20
expect passes "of 2,000 random senders, only the unlisted half get a reply" filters_rightly

sed -E 's/.*nw_src=([0-9.]+).*/\1 10.0.0.1/' /run/rules | probe flood >/run/replies &
flood=$!
calls() { while dial 20; do kill -0 $flood || return 0; done && false; }
expect passes "the service answers throughout a flood from all 100,000" calls
wait $flood
expect fails "any of the flood reaches the host" test -s /run/replies
expect passes "over 95% of packets stay in the kernel" mostly_in_kernel

echo
ft rule add 'table=1,ip,nw_src=10.0.0.2 actions=drop'
expect fails "the service answers a client that has just been listed" dial 1
ft rule list table=1,ip,nw_src=10.0.0.2
ft rule del table=1,ip,nw_src=10.0.0.2

echo
ft status

echo
ft rule add 'pin=user actions=goto_table:1'
expect passes "the userspace path does the same" filters_rightly
