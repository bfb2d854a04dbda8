#!/usr/bin/env bash
# usage: guest.sh FILE
# Writes the initramfs of a tiny guest for the kernel $GUEST_ROOT/vmlinuz, by default the host's.
# The guest takes `address=` from its command line, and serves 4 MB of zeros over HTTP.
set -euo pipefail

from=${GUEST_ROOT:-/}
kernel=$(realpath -e "$from/vmlinuz")
release=${kernel##*/vmlinuz-}
[[ $release != "$kernel" ]] || release=$(basename "$from"/lib/modules/*)

root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
mkdir "$root"/{bin,modules,www}
cp "${BUSYBOX:-/bin/busybox}" "$root/bin/busybox" # It must be static.
modprobe -d "$from" -S "$release" -C /dev/null --show-depends -a virtio_pci virtio_net |
  awk '$1 == "insmod" && !seen[$2]++ { print 100 + NR, $2 }' |
  while read -r order module; do xz -dcf "$module" >"$root/modules/$order.ko"; done

cat >"$root/init" <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /dev && mount -t devtmpfs none /dev
for module in /modules/*; do insmod "$module"; done
head -c 4000000 /dev/zero >/www/zeros
ip address add "$address" dev eth0
ip link set eth0 up
exec httpd -f -h /www
END
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet -o -H newc) >"$1"
