# Prepares a guest's kernel and initramfs. To be sourced after bazel/setup.sh.
# shellcheck shell=bash

# What the guest needs before it can see the host's files, and so load modules on demand.
BOOT_MODULES=(virtio_pci virtio_console 9pnet_virtio 9p overlay)

# Prints the name of the newest package of a kernel series, which its meta-package depends on.
kernel_package() {
  local meta=linux-image-$1-amd64
  [[ $1 != 6.1 ]] || meta=linux-image-amd64
  apt-cache depends "$meta" 2>/dev/null | grep -o "linux-image-$1\.[0-9].*-amd64$" | head -n 1
}

# Fills the current directory with vmlinuz, lib/modules, and in initramfs/ all but the init script.
unpack_kernel() {
  local series=$1 package release module
  if ! package=$(kernel_package "$series") && ((EUID == 0)); then
    update_package_lists
    package=$(kernel_package "$series") || true
  fi
  [[ $package ]] || die "apt knows no Linux $series; it needs Debian 12's main and security" \
    "sources, and: sudo apt-get update"
  unpack_packages "$package" busybox-static
  release=${package#linux-image-}
  mv "boot/vmlinuz-$release" vmlinuz
  [[ -d lib/modules ]] || ln -s usr/lib lib
  depmod -b . "$release"

  mkdir -p initramfs/{bin,dev,host,modules}
  cp bin/busybox initramfs/bin/
  modprobe -d "$PWD" -S "$release" -C /dev/null --show-depends -a "${BOOT_MODULES[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
      xz -dcf "$module" >"initramfs/modules/${module##*/}"
      echo "${module##*/}" >>initramfs/modules/order
    done
}

# write_initramfs KERNEL_DIRECTORY FILE. The kernel unpacks concatenated archives in turn.
write_initramfs() {
  {
    (cd "$1/initramfs" && find . | cpio --quiet -o -H newc)
    (cd "$ROOT/tests/vm" && echo init | cpio --quiet -o -H newc)
  } >"$2"
}
