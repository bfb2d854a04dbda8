#!/usr/bin/env bash
# A small OVN cloud on two chassis, with flowtier in place of ovs-vswitchd. See README.md.
set -euo pipefail
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

schemas_of() { echo "$(dirname "$(realpath "$(command -v "$1")")")/../share"; }
export OVN_NB_DB=unix:/run/nb.sock OVN_SB_DB=unix:/run/sb.sock OVS_RUNDIR=/run OVN_RUNDIR=/run

# chassis NAME COMMAND...: runs the command in that namespace, with that chassis's directories.
chassis() {
  FLOWTIER_SERVER=unix:/run/$1/flowtier.sock OVS_RUNDIR=/run/$1 OVS_DBDIR=/run/$1 \
    OVS_LOGDIR=/run/$1 OVN_RUNDIR=/run/$1 OVN_LOGDIR=/run/$1 on "$@"
}

# add_chassis NAME N: the same commands as for Open vSwitch, but for the daemon's name.
add_chassis() {
  local daemon=(--detach --pidfile --log-file -vconsole:off -vsyslog:off)
  ip netns add "$1"
  mkdir "/run/$1"
  ip link add "to-$1" up mtu 1600 master fabric type veth peer nic mtu 1600 netns "$1"
  ip -n "$1" link set nic up
  ip -n "$1" address add "192.0.2.$2/24" dev nic
  ovsdb-tool create "/run/$1/conf.db" "$(schemas_of ovs-vsctl)/openvswitch/vswitch.ovsschema"
  chassis "$1" ovsdb-server "${daemon[@]}" --remote=punix:db.sock
  chassis "$1" "${flowtierd%d}-vswitchd" "${daemon[@]}"
  chassis "$1" ovs-vsctl -- init -- set Open_vSwitch . "external_ids:system-id=$1" \
    "external_ids:ovn-remote=$OVN_SB_DB" external_ids:ovn-encap-type=vxlan "external_ids:ovn-encap-ip=192.0.2.$2"
  chassis "$1" ovn-controller "${daemon[@]}"
  chassis "$1" ovs-vsctl wait-until Bridge br-int
}

# add_guest CHASSIS NAME NETWORK N: it has 10.0.NETWORK.N, and tells its name to whoever calls.
add_guest() {
  local mac=02:00:00:00:0$3:$4
  ovn-nbctl lsp-add "net$3" "$2" -- lsp-set-addresses "$2" "$mac 10.0.$3.$4"
  ip netns add "$2"
  ip -n "$1" link add "$2" up type veth peer eth0 address "$mac" netns "$2"
  ip -n "$2" -batch - <<END
link set eth0 addrgenmode none
link set eth0 up
address add 10.0.$3.$4/24 dev eth0
route add default via 10.0.$3.1
END
  chassis "$1" ovs-vsctl add-port br-int "$2" -- set Interface "$2" "external_ids:iface-id=$2"
  serve "$2" 80 "echo $2"
  serve "$2" 22 "echo $2"
  ovn-nbctl wait-until Logical_Switch_Port "$2" up=true
}

dial() { on "$1" socat -u "TCP:$2,connect-timeout=${3:-20}" -; }
both_answer() { [[ $(for _ in {1..40}; do dial client 10.0.9.9:80; done | sort -u | xargs) == "web1 web2" ]]; }

for name in nb sb; do
  ovsdb-tool create /run/$name.db "$(schemas_of ovn-northd)/ovn/ovn-$name.ovsschema"
  ovsdb-server /run/$name.db --remote=punix:$name.sock --detach -vconsole:off -vsyslog:off
done
ovn-northd --detach -vconsole:off -vsyslog:off
ovn-nbctl init
ovn-nbctl --wait=sb lr-add router
ip link add fabric up type bridge
add_chassis a 1
add_chassis b 2

for n in 1 2; do
  ovn-nbctl ls-add net$n -- lrp-add router to-net$n 02:00:00:00:0$n:01 10.0.$n.1/24 \
    -- lsp-add net$n from-net$n -- set Logical_Switch_Port from-net$n type=router addresses=router \
    options:router-port=to-net$n
done
add_guest a client 1 10
add_guest a web1 2 11
add_guest b web2 2 12
ovn-nbctl --wait=hv lb-add web 10.0.9.9:80 10.0.2.11:80,10.0.2.12:80 -- ls-lb-add net1 web \
  -- acl-add net2 to-lport 2 'tcp.dst == 80' allow-related -- acl-add net2 to-lport 1 ip drop

expect passes "client calls web2, through the router and the tunnel" dial client 10.0.2.12:80
expect fails "client calls web2's port 22, which the ACL closes" dial client 10.0.2.12:22 1
expect passes "the load balancer shares connections between web1 and web2" both_answer

echo
chassis a ovs-vsctl show
echo
chassis a ovs-appctl dpctl/dump-conntrack | sed -n 1,2p
echo
FLOWTIER_SERVER=unix:/run/a/flowtier.sock ft status
