#!/usr/bin/env bash
# Has a release that keeps its connections in a file track some with NAT, marks and labels.
# usage: FLOWTIER=... FLOWTIERD=... tests/releases/write_connections.sh tests/releases/N
set -euo pipefail
[[ ${INSIDE-} ]] || INSIDE=1 exec unshare --net --mount "$0" "$@"

work=$(mktemp -d)
mount -t tmpfs none "$work"
mkdir -p /run/netns
mount -t tmpfs none /run/netns
export FLOWTIER_SERVER=unix:$work/api.sock
"$FLOWTIERD" --listen "$FLOWTIER_SERVER" --state-dir "$work/state" &
daemon=$!
trap 'kill -KILL "$daemon"; wait; umount --lazy "$work"; rmdir "$work"' EXIT
for _ in {1..60}; do
  "$FLOWTIER" status &>/dev/null && break
  sleep 1
done

for n in 1 2; do
  other=$((3 - n))
  ip netns add "h$n"
  ip link add "p$n" type veth peer eth0 address "02:00:00:00:00:0$n" netns "h$n"
  "$FLOWTIER" port add "p$n" --number "$n"
  ip -n "h$n" -batch - <<END
link set eth0 up
address add 10.0.0.$n/24 dev eth0
address add fd00::$n/128 dev eth0 nodad
neighbour add 10.0.0.$other dev eth0 lladdr 02:00:00:00:00:0$other
neighbour add fe80::1 dev eth0 lladdr 02:00:00:00:00:0$other
route add default via 10.0.0.$other
route add ::/0 via fe80::1 dev eth0
END
done

marks='exec(load:7->ct_mark[],set_field:0x10000000000000000000000000000009->ct_label)'
"$FLOWTIER" rule load - <<END
in_port=1,ip actions=ct(commit,zone=3,nat(src=192.0.2.1:4000),$marks),output:2
in_port=1,ipv6,ipv6_dst=fd00::100 actions=ct(commit,zone=3,nat(dst=[fd00::2]:8080),$marks),output:2
in_port=2,ip actions=ct(zone=3,nat),output:1
in_port=2,ipv6 actions=ct(zone=3,nat),output:1
END

# Each end stays until after the file has been copied, so that the connections are still open.
for protocol in TCP UDP; do
  ip netns exec h2 timeout 5 socat "${protocol}4-LISTEN:80" PIPE &
  ip netns exec h2 timeout 5 socat "${protocol}6-LISTEN:8080" PIPE &
  sleep 1
  for server in 4:10.0.0.2 '6:[fd00::100]'; do
    { echo hello && sleep 4; } | ip netns exec h1 socat - "$protocol$server:80,sourceport=1000,reuseaddr" &
  done
done
sleep 1
"$FLOWTIER" conn list
xz --stdout "$work/state/connections" >"$1/connections.xz"
