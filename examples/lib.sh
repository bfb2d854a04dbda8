# shellcheck shell=bash
# What the examples share: a switch and hosts in namespaces that end with the script.

# The script starts again in new network, mount and process namespaces.
if [[ $$ != 1 ]]; then
  ((EUID == 0)) || { echo "this example needs root" >&2 && exit 1; }
  exec unshare --net --mount --pid --mount-proc --kill-child bash "$0"
fi
trap 'exit 130' INT TERM

flowtier=$(realpath "${FLOWTIER:-$(command -v flowtier)}")
flowtierd=$(realpath "${FLOWTIERD:-$(command -v flowtierd)}")
cd "$(dirname "$0")" || exit
mount -t tmpfs none /run
export FLOWTIER_SERVER=unix:/run/api.sock

# Shows a command, and runs it.
ft() {
  echo "\$ flowtier $*"
  "$flowtier" "$@"
}

# await WHAT COMMAND...
await() {
  for _ in {1..300}; do
    "${@:2}" >/dev/null 2>&1 && return
    sleep 0.1
  done
  echo "FAILED: waiting for $1" >&2
  exit 1
}

# start_switch [NAMESPACE]: one in a namespace is for `at`.
# shellcheck disable=SC2120
start_switch() {
  local name=${1-api}
  ${1:+on "$1"} "$flowtierd" --listen "unix:/run/$name.sock" --state-dir "/run/$name" \
    2>"/run/$name.log" &
  await flowtierd at "$name" "$flowtier" status
}

# at NAMESPACE COMMAND...: the command talks to that namespace's switch.
at() { FLOWTIER_SERVER=unix:/run/$1.sock "${@:2}"; }

# Whether over 95% of the switch's packets so far have stayed in the kernel.
mostly_in_kernel() {
  "$flowtier" status --json | python3 -c '
import json, sys
packets = {tier["name"]: int(tier["packets"]) for tier in json.load(sys.stdin)["tiers"]}
sys.exit(20 * packets["user"] >= sum(packets.values()))'
}

# add_host NAME N [PORT FLAGS]: a namespace with 10.0.0.N and fd00::N, on port N.
add_host() {
  ip netns add "$1"
  ft port add "$1" --type internal --number "$2" "${@:3}"
  ip link set "$1" netns "$1"
  ip -n "$1" -batch - <<END
link set $1 name eth0 address 02:00:00:00:00:0$2 up
address add 10.0.0.$2/24 dev eth0
address add fd00::$2/64 dev eth0 nodad
END
}

on() { ip netns exec "$@"; }

# serve HOST PORT COMMAND: runs the command for each TCP connection.
serve() {
  on "$1" socat "TCP6-LISTEN:$2,fork,reuseaddr,ipv6only=0" "SYSTEM:$3" 2>/dev/null &
  await "$1 to listen" bash -c "ip netns exec $1 ss -Hltn sport $2 | grep ."
}

# expect passes|fails WHAT COMMAND...
expect() {
  local outcome=passes
  "${@:3}" >/dev/null 2>&1 || outcome=fails
  printf '%-7s %s\n' "$outcome" "$2"
  [[ $outcome == "$1" ]] || { echo "FAILED: it should not" >&2 && exit 1; }
}
