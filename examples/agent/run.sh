#!/usr/bin/env bash
# An agent in Python keeps two switches as a file describes them. See README.md.
set -euo pipefail
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

# plug HOST GUEST N: once the agent has made the guest's port, moves its device to the guest.
plug() {
  await "the agent to add $2" ip -n "$1" link set "$2" netns "$2"
  ip -n "$2" -batch - <<END
link set $2 address 02:00:00:00:00:0$3 up
address add 10.0.0.$3/24 dev $2
END
}
reaches() { on web ping -c 1 -w 20 10.0.0.2; }
has_rules() { [[ $(at b "$flowtier" --owner agent rule list | wc -l) == 4 ]]; }
crash() {
  kill -KILL "$(on b ss -Hxlp src /run/b.sock | grep -oP 'pid=\K\d+')"
  await "the daemon to end" bash -c '! ip netns exec b ss -Hxl src /run/b.sock | grep .'
}

../../tools/python/install.sh /run/python
for name in a b web db; do ip netns add $name; done
ip -n a link add nic mtu 1600 type veth peer nic mtu 1600 netns b
ip -n a -batch - <<<$'link set nic up\naddress add 192.0.2.1/24 dev nic'
ip -n b -batch - <<<$'link set nic up\naddress add 192.0.2.2/24 dev nic'

PYTHONPATH=/run/python flowtier-python -B agent.py desired.json 2>&1 &
start_switch a
start_switch b
plug a web 1
plug b db 2
expect passes "web reaches db, though the agent started before the switches" reaches
at b ft rule list

echo
at b ft rule del --all --force
await "the agent to put them back" has_rules
expect passes "web reaches db after somebody has deleted b's rules" reaches

echo
crash
start_switch b
expect passes "web reaches db after b's daemon has crashed" reaches

echo
crash
rm -r /run/b
ip -n db link delete db
start_switch b
plug b db 2
expect passes "web reaches db after b has lost its state and devices" reaches
