#!/usr/bin/env bash
# Has a release write a state directory with every kind of entity, and says what it then lists.
# usage: FLOWTIER=... FLOWTIERD=... ./dev vm --share tests/releases/N -- tests/releases/write_state.sh
set -euo pipefail
[[ ${FLOWTIER_TEST_EMULATED-} ]] || { echo "this is for the test VM only" >&2 && exit 2; }

export FLOWTIER_SERVER=unix:/tmp/api.sock
ft() { "$FLOWTIER" "$@"; }
has_learned() { ft rule list | grep '# learned'; }
await() {
  for _ in {1..60}; do
    "$@" &>/dev/null && return
    sleep 1
  done
  return 1
}
call() { grpcurl -plaintext -d "$2" unix:///tmp/api.sock "flowtier.v1.Switch/$1"; }

"$FLOWTIERD" --listen "$FLOWTIER_SERVER" --state-dir /tmp/state --max-connections 1024 &
daemon=$!
await ft status

for n in 1 2 3 4; do
  ip netns add "h$n"
  ip link add "p$n" type veth peer eth0 address "02:00:00:00:00:0$n" netns "h$n"
  ip -n "h$n" address add "10.0.0.$n/24" dev eth0
  ip -n "h$n" link set eth0 addrgenmode none
  ip -n "h$n" link set eth0 up
done

ft bridge add edge --mac-ageing 60 --mac-table-size 100 --label site=Zürich --owner agent
ft port add p1 --hook xdp --fail host --label vm=one
ft port add p2 --hook tc --number 2
ft port add p3 --bridge edge --tag 5 --owner agent
ft port add p4 --bridge edge --tag 5 --trunks 7,10-12 --number 40 --owner agent
ft port add gateway --bridge edge --type internal --number local --owner agent
ft port add to-edge --type patch --peer to-default --number 5
ft port add to-default --bridge edge --type patch --peer to-edge --owner agent
ft port add vx --type vxlan --remote 192.0.2.2 --key 100 --local 192.0.2.1 --number 6
ft port add gn --type geneve --remote flow --key flow --dst-port 6082 --number 7
ft port add gr --type gre --remote 2001:db8::2 --key 4000000000 --number 8

ft group load - <<'END'
group_id=1,type=all,bucket=output:2,bucket=mod_vlan_vid:9,output:5
group_id=2,type=select,selection_method=hash,fields(ip_src),bucket=bucket_id:7,weight:2,output:2,bucket=output:5
group_id=3,type=ff,bucket=watch_port:2,output:2,bucket=watch_group:1,group:1
group_id=4,type=indirect,bucket=output:6
END
ft meter add meter=1,kbps,band=type=drop,rate=10000,burst_size=1000
ft meter add meter=2,pktps,band=type=drop,rate=50
ft zone add zone=1,limit=100,tcp_established=3600,icmp=10
ft rule load - <<'END'
cookie=1,in_port=1,icmp actions=learn(table=9,cookie=2,priority=7,idle_timeout=65535,dl_dst=dl_src,output:in_port[]),ct(commit,zone=1),output:2
cookie=3,priority=10,in_port=1,pin=tc-bpf actions=output:2
cookie=4,priority=10,in_port=2 actions=output:1
table=1,idle_timeout=65535,tcp,nw_src=10.1.0.0/16,tp_dst=80,tcp_flags=+syn-ack actions=meter:1,dec_ttl,mod_nw_dst:10.2.0.1,group:2
table=1,udp6,ipv6_dst=fd00::/64,dl_vlan=7 actions=meter:2,pop_vlan,push_vlan:0x88a8,set_field:0x1009->vlan_vid,group:3
table=1,icmp6,icmpv6_type=135,nd_target=fd00::1 actions=controller(id=3,max_len=128,userdata=00.1f)
table=1,arp,arp_op=1 actions=move:arp_spa[]->arp_tpa[],load:2->arp_op[],in_port
table=2,ip,nw_frag=later actions=drop
table=2,priority=5,ip actions=ct(table=3,zone=reg0[0..15],nat)
table=3,ip,ct_state=+trk+new actions=ct(commit,force,zone=1,nat(src=192.0.2.1-192.0.2.9:1024-2047,random),exec(load:7->ct_mark[])),ct_clear,flood
table=4,reg1=1/1 actions=conjunction(1,1/2)
table=4,metadata=2 actions=conjunction(1,2/2)
table=4,conj_id=1 actions=clone(set_tunnel:7,set_field:192.0.2.3->tun_dst,output:7),resubmit(,1),write_metadata:4,goto_table:5
table=5,tun_id=100 actions=output:reg2[0..15],group:4,host
END
ft rule add --bridge edge --owner agent 'priority=1 actions=normal'
# Enough of one shape, with exceptions, to be held as a whole table.
ft bridge add routes
for n in {0..999}; do
  echo "ip,nw_dst=10.$((n / 256)).$((n % 256)).0/24 actions=drop"
done | ft rule load --bridge routes -
ft rule add --bridge routes "priority=1,ip,nw_dst=10.0.0.0/8 actions=in_port"
call Write '{"owner": "agent", "request_id": "first", "updates": [{"insert": {"bridge": {"name": "spare"}}}]}'

ip netns exec h1 ping -c 3 -i 0.2 -w 30 10.0.0.2
ip netns exec h3 ping -c 3 -i 0.2 -w 30 10.0.0.4
ip -all netns exec ip link set eth0 down
await has_learned
sleep 2

ft state export >/run/share/export.txt
for bridge in default edge; do ft rule list --bridge "$bridge"; done >/run/share/rules.txt
call GetStatus '{}' >/run/share/status.json

# It will have expired by the time that anybody opens the directory.
ft rule add 'table=6,hard_timeout=5 actions=drop'
kill -KILL "$daemon" # So that the last writes are in the log, and not yet in the database.
wait "$daemon" || true
tar --create --xz --sparse --file /run/share/state.tar.xz --directory /tmp/state .
