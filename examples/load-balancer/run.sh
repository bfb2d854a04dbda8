#!/usr/bin/env bash
# A client, a virtual address and three back ends. See README.md.
set -euo pipefail
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

# Each back end answers a line with its name.
ask() { echo | on client socat -t 20 - "TCP:10.0.0.100:80,sourceport=$1,connect-timeout=20"; }
survey() { for ((port = $1; port < $1 + 30; port++)); do ask "$port"; done | sort | uniq -c; }

start_switch
add_host client 1
add_host red 2
add_host green 3
add_host blue 4
for name in red green blue; do serve "$name" 8080 "while read -r _; do echo $name; done"; done
ft group load groups.txt
ft rule load rules.txt

echo
answers=$(survey 20000)
echo "$answers"
expect passes "30 connections are shared between red and green" test "$(wc -l <<<"$answers")" = 2

coproc on client socat - TCP:10.0.0.100:80
lasting() { echo >&"${COPROC[1]}" && read -rt 20 -u "${COPROC[0]}" answer; }
expect passes "a lasting connection is opened" lasting
first=$answer

echo
ft group add 'group_id=1,type=select,bucket=ct(commit,table=2,zone=1,nat(dst=10.0.0.4:8080))'
expect passes "new connections go to blue" test "$(survey 21000 | xargs)" = "30 blue"
expect passes "the lasting one is still answered" lasting
expect passes "by $first, as before" test "$answer" = "$first"

echo
ft conn list tcp,tp_src=20000
ft group list
