#!/usr/bin/env bash
# A QEMU guest whose port comes and goes with it. See README.md.
set -euo pipefail
# shellcheck source=examples/lib.sh
source "$(dirname "$0")/../lib.sh"

# Starts the guest, which is emulated so that it runs anywhere.
boot() {
  local usr=${QEMU_ROOT-}/usr
  PATH=$(dirname "$flowtier"):$PATH "$usr/bin/qemu-system-x86_64" -accel tcg -m 192 \
    -L "$usr/share/qemu" -L "$usr/share/seabios" \
    -nodefaults -display none -no-reboot -serial file:/run/console \
    -kernel "${GUEST_ROOT-}/vmlinuz" -initrd /run/initramfs \
    -append 'console=ttyS0 quiet panic=-1 no_timer_check address=10.0.0.2/24' \
    -netdev tap,id=net,ifname=vm1,script=/run/ifup,downscript=no \
    -device virtio-net-pci,netdev=net,mac=02:00:00:00:00:02,romfile= &
  qemu=$!
  disown
}

download() {
  on client python3 -c '
import urllib.request
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
assert direct.open("http://10.0.0.2/zeros", timeout=20).read() == bytes(4_000_000)'
}

has_port() { [[ $("$flowtier" port list) == *vm1* ]]; }
has_no_port() { ! has_port; }

bash guest.sh /run/initramfs
install ifup.sh /run/ifup
start_switch
ft rule add 'priority=0 actions=normal'
add_host client 1

for signal in TERM KILL; do
  boot
  await "the guest's port" has_port
  await "the guest to boot" on client ping -c 1 -W 1 10.0.0.2
  await "the guest to serve" download
  expect passes "client downloads 4 MB from the guest" download
  ft port list
  kill -"$signal" "$qemu"
  await "the port to go" has_no_port
  expect fails "the port is still there after SIG$signal" has_port
done
expect passes "the packets have stayed in the kernel" mostly_in_kernel
