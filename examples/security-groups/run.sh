#!/usr/bin/env bash
# Three guests behind security groups, and a router. See README.md.
set -euo pipefail
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

dial() { on "$1" socat -u "TCP:$2,connect-timeout=${3:-1}" -; }

start_switch
add_host web 1 --tag 1
add_host db 2 --tag 1
add_host other 3 --tag 2
add_host router 4 --tag 1
ft rule load rules.txt
serve web 80 'head -c 100M /dev/zero'
serve web 22 true
serve db 5432 true
serve db 6379 cat

echo
expect passes "router to web, port 80" dial router 10.0.0.1:80 20
expect passes "the same over IPv6" dial router '[fd00::1]:80' 20
expect passes "web to db, port 5432" dial web 10.0.0.2:5432 20
expect fails "router to web, port 22" dial router 10.0.0.1:22
expect fails "router to db, since it is not in web's group" dial router 10.0.0.2:5432
expect fails "other to web, which is on another network" dial other 10.0.0.1:80
on web ip address add 10.0.0.11/24 dev eth0
expect fails "web to db, from an address that is not its own" dial web 10.0.0.2:5432,bind=10.0.0.11

echo
ft explain in_port=web,dl_src=02:00:00:00:00:01,dl_dst=02:00:00:00:00:02,tcp,nw_src=10.0.0.1,nw_dst=10.0.0.2,tp_dst=5432

echo
coproc on web socat - TCP:10.0.0.2:6379
echoes() { echo hello >&"${COPROC[1]}" && read -rt "$1" -u "${COPROC[0]}"; }
expect passes "web talks to db" echoes 20
ft rule del cookie=0x2
expect fails "the same connection, once db's rules are gone" echoes 1

echo
ft conn list
echo
ft status
