#!/usr/bin/env bash
# Puts the Debian package together. Run it from the repository root.
# usage: build.sh OUTPUT DAEMON CLI CNI_PLUGIN LAB_PROGRAM VSWITCHD TLS_CLI
set -euo pipefail
umask 022

work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
root=$work/debian/flowtier

# put MODE PATH: from standard input.
put() { install -D --mode "$1" /dev/stdin "$root/$2"; }

install -D --strip "$2" "$root/usr/sbin/flowtierd"
install -D --strip "$3" "$root/usr/bin/flowtier"
install -D --strip "$4" "$root/usr/lib/cni/flowtier"
install -D --strip "$5" "$root/usr/libexec/flowtier/flowtier-lab"
install -D --strip "$6" "$root/usr/sbin/flowtier-vswitchd"
install -D --strip "$7" "$root/usr/libexec/flowtier/flowtier-tls"
put 644 lib/systemd/system/ovs-vswitchd.service.d/flowtier.conf <packaging/ovs-vswitchd.conf
put 644 lib/systemd/system/flowtier.service <packaging/flowtier.service
put 644 lib/systemd/system/flowtier-apply.service <packaging/flowtier-apply.service
put 644 etc/flowtier/flowtierd.conf <packaging/flowtierd.conf
put 644 usr/share/bash-completion/completions/flowtier <packaging/completion.bash
ln --symbolic flowtier "$root/usr/share/bash-completion/completions/flowtierd"
packaging/manual.sh "$2" 8 "a virtual switch that runs each flow in its fastest tier" |
  gzip -9n | put 644 usr/share/man/man8/flowtierd.8.gz
packaging/manual.sh "$6" 8 "the flowtier switch, in place of ovs-vswitchd" |
  gzip -9n | put 644 usr/share/man/man8/flowtier-vswitchd.8.gz
packaging/manual.sh "$3" 1 "control and inspect the flowtier switch" |
  gzip -9n | put 644 usr/share/man/man1/flowtier.1.gz
for file in proto/flowtier/v1/*.proto; do put 644 "usr/include/${file#proto/}" <"$file"; done
for file in CHANGELOG.md README.md docs/* examples/*.{sh,py} examples/*/*.*; do
  put "$([[ $file == */run.sh ]] && echo 755 || echo 644)" "usr/share/doc/flowtier/$file" <"$file"
done

for script in postinst prerm postrm; do put 755 "DEBIAN/$script" <"packaging/$script"; done
put 644 DEBIAN/conffiles <<</etc/flowtier/flowtierd.conf
(cd "$root" && find usr lib -type f -print0 | sort -z | xargs -0 md5sum) | put 644 DEBIAN/md5sums

touch "$work/debian/control"
programs=("$root"/usr/{sbin/flowtier{d,-vswitchd},bin/flowtier,lib/cni/flowtier,libexec/flowtier/*})
libraries=$(cd "$work" && dpkg-shlibdeps -O "${programs[@]}")
put 644 DEBIAN/control <<END
Package: flowtier
Version: $("$2" --version | cut -d ' ' -f 2)
Architecture: $(dpkg --print-architecture)
Maintainer: The flowtier project <root@localhost>
Installed-Size: $(du --summarize --apparent-size --block-size 1K "$root" | cut -f 1)
Depends: ${libraries#shlibs:Depends=}, ethtool, init-system-helpers, iproute2
Suggests: containernetworking-plugins, nftables, openvswitch-switch
Section: net
Priority: optional
Description: virtual switch that runs each flow in its fastest tier
 It is programmed over gRPC, or stands in for ovs-vswitchd, and moves each
 flow to a NIC's hardware, eBPF, tc flower or an AF_XDP path in userspace.
END
dpkg-deb --root-owner-group -Zgzip --build "$root" "$1" >/dev/null
