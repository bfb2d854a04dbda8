#!/usr/bin/env bash
# Three tenants with overlapping addresses, on three hosts joined by VXLAN. See README.md.
set -euo pipefail
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

# apply FILE HOST
apply() { python3 -B plan.py "$1" "$2" >/run/plan && at "$2" ft state import /run/plan; }

# add_container HOST NAME N: it has 10.0.N.1, and tells its name to whoever calls.
add_container() {
  ip netns add "$2"
  ip -n "$1" link set "$2" netns "$2"
  ip -n "$2" -batch - <<END
link set $2 name eth0 address 02:00:0a:00:0$3:01 addrgenmode none
link set eth0 up
address add 10.0.$3.1/32 dev eth0
route add default via 169.254.0.1 dev eth0 onlink
END
  serve "$2" 80 "echo $2"
}

# reaches FROM ADDRESS NAME
reaches() {
  answers() { [[ $(on "$1" socat -u "TCP:$2:80,connect-timeout=20" -) == "$3" ]]; }
  expect passes "$1 calls $2, and $3 answers" answers "$@"
}
dial() { on "$1" socat -u "TCP:$2,connect-timeout=${3:-1}" -; }
heard_by() { for name; do on "$name" grep '^Ip: [0-9]' /proc/net/snmp; done; }

# The underlay stands for the data centre's network. It has room for the outer headers.
ip link add fabric up type bridge
number=0
for host in a b c; do
  ip netns add $host
  ip link add "to-$host" up mtu 1600 master fabric type veth peer nic mtu 1600 netns $host
  ip -n $host link set nic up
  ip -n $host address add 192.0.2.$((++number))/24 dev nic
  start_switch $host
  apply tenants.json $host
done
for container in a:red-1 a:red-2 b:red-3 c:red-4 a:blue-1 c:blue-2 b:blue-3 b:green-1 c:green-5; do
  add_container "${container%:*}" "${container#*:}" "${container#*-}"
done

echo
reaches blue-1 10.0.2.1 blue-2
reaches blue-1 10.0.3.1 blue-3
reaches green-5 10.0.1.1 green-1
serve red-4 81 'head -c 100M /dev/zero'
await "their connections to end" bash -c '! ip -all netns exec ss -Htn | grep -q :80'
others=(blue-{1,2,3} green-{1,5})
heard_by "${others[@]}" >/run/heard
reaches red-1 10.0.2.1 red-2
reaches red-1 10.0.3.1 red-3
reaches red-4 10.0.1.1 red-1
expect passes "red-1 fetches 100 MB from red-4" dial red-1 10.0.4.1:81 20
expect fails "red-4 calls 10.0.5.1, which only green has" dial red-4 10.0.5.1:80
expect passes "blue and green got none of red's packets" cmp /run/heard <(heard_by "${others[@]}")

echo
at a ft explain in_port=red-1,tcp,nw_src=10.0.1.1,nw_dst=10.0.4.1

echo
at a "$flowtier" state export >/run/before
sed 's/10.0.4.1/10.0.3.1/' tenants.json >/run/wrong.json
apply /run/wrong.json a 2>&1 || true
expect passes "a wrong description changes nothing" cmp /run/before <(at a "$flowtier" state export)

echo
at a ft status
