#!/usr/bin/env bash
# In the test VM: installs the package under a real systemd, follows the first page of the manual,
# and upgrades, removes and purges it.
set -euo pipefail
[[ ${FLOWTIER_TEST_EMULATED-} ]] || { echo "this is for the test VM only" >&2 && exit 2; }

await() {
  for _ in {1..300}; do
    "$@" >/dev/null 2>&1 && return
    sleep 0.5
  done
  echo "FAILED: waiting for $*" >&2
  exit 1
}

# Boots systemd on a writable view of the guest's files, and runs this script again beside it.
if [[ ${1-} != inside ]]; then
  modprobe openvswitch # Its service wants that, whichever daemon it runs.
  mkdir /run/{box,upper,work}
  mount -t overlay -o lowerdir=/,upperdir=/run/upper,workdir=/run/work overlay /run/box
  cp packaging/flowtier.deb "$0" /run/box/
  cp --archive "$(dirname "$(realpath "$(command -v ovs-vsctl)")")/../.." /run/box/openvswitch
  rm -f /run/box/usr/sbin/policy-rc.d
  unshare --pid --fork --mount --kill-child bash -ec '
    cd /run/box; mount -t sysfs -o ro none sys; mount -t proc none proc
    mount -t tmpfs none dev; cp --archive /dev/{null,zero,full,random,urandom,tty} dev
    mkdir dev/pts; mount -t devpts none dev/pts; ln --symbolic pts/ptmx dev/ptmx
    mount -t tmpfs none run; pivot_root . mnt; umount --lazy /mnt; mount --make-rshared /
    container=test exec /lib/systemd/systemd --unit=sysinit.target' &>/dev/null &
  box=$!
  trap 'kill -KILL $box' EXIT
  inside() { nsenter --all --target "$(pgrep --parent $box)" "$@"; }
  await inside systemctl is-active sysinit.target
  inside bash /service_test.sh inside && exit
  inside journalctl --unit flowtier --unit 'ovs*' --no-pager
  exit 1
fi

# Reading the real database, and running its triggers, would take minutes here.
mkdir -p /run/dpkg/{info,updates}
export DPKG_ADMINDIR=/run/dpkg
dpkg() { command dpkg --force-depends "$@"; }

set -x
dpkg --install /flowtier.deb
systemctl is-enabled flowtier
systemctl is-active flowtier
# shellcheck disable=SC2016
eval "$(sed -n '/^## A first switch/,/^## /{/^```/,/^```/{/^```/!p}}' \
  /usr/share/doc/flowtier/docs/getting-started.md)"
flowtier status --json | grep -c '"available": true' | grep -x 4 # All but hw.

# The confined daemon can make tunnels, use XDP, and look into a peer's namespace.
flowtier port add far --type vxlan --remote 192.0.2.2
ip link add outer type veth peer inner netns guest2
flowtier port add outer --hook xdp 2>/run/warnings
cat /run/warnings
grep -q "inner has tx checksum" /run/warnings

# An ARP request would be a new flow, and wait for the new daemon.
for n in 1 2; do ip -n guest$n neighbour change 10.0.0.$((3 - n)) dev guest$n nud permanent; done
ip netns exec guest1 ping -i 0.1 10.0.0.2 >/run/pings &
before=$(systemctl show --property MainPID flowtier)
dpkg --install /flowtier.deb
[[ $(systemctl show --property MainPID flowtier) != "$before" ]]
flowtier rule list | grep tp_dst=22
kill -TERM $!
grep -oP 'icmp_seq=\K\d+' /run/pings | sort -n | awk '$1 != NR { exit 1 } END { if (NR < 10) exit 1 }'

dpkg --remove flowtier && exit 1
systemctl is-active flowtier

# Open vSwitch's files, and the alternative that its package would install.
cp --archive --force /openvswitch/{etc,usr,var} /
cp --archive /openvswitch/lib/systemd /lib/
update-alternatives --install /usr/sbin/ovs-vswitchd ovs-vswitchd /usr/lib/openvswitch-switch/ovs-vswitchd 100
systemctl daemon-reload
update-alternatives --set ovs-vswitchd /usr/sbin/flowtier-vswitchd
systemctl restart openvswitch-switch
ovs-vsctl add-br br0
ovs-ofctl add-flow br0 udp,actions=drop
systemctl restart flowtier
systemctl is-active flowtier && exit 1
systemctl restart openvswitch-switch
ovs-ofctl dump-flows br0 | grep udp
flowtier rule list | grep tp_dst=22
ovs-appctl exit --cleanup
systemctl stop openvswitch-switch
update-alternatives --auto ovs-vswitchd
systemctl restart flowtier
flowtier teardown
dpkg --purge flowtier
[[ ! -e /var/lib/flowtier && ! -e /etc/flowtier ]]
echo "all passed"
