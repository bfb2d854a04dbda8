# Prepares a guest's kernel and initramfs. To be sourced after bazel/setup.sh.
# shellcheck shell=bash

# What the guest needs before it can see the host's files, and so load modules on demand.
BOOT_MODULES=(virtio_pci virtio_console 9pnet_virtio 9p overlay)

# Prints the newest release of a kernel series, whose package its meta-package depends on.
kernel_release() {
  local meta=linux-image-amd64
  [[ $1 != 6.12 ]] || meta=linux-image-6.12-amd64
  # In a pipeline, apt-cache would fail whenever grep ended first.
  grep -oP -m 1 'Depends: linux-image-\K[0-9].*-amd64$' <<<"$(apt-cache depends "$meta" 2>/dev/null)"
}

unpack_stable_kernel() {
  local release
  if ! release=$(kernel_release "$1") && ((EUID == 0)); then
    update_package_lists
    release=$(kernel_release "$1") || true
  fi
  [[ $release ]] || die "apt knows no Linux $1; it needs Debian 12's main and security" \
    "sources, and: sudo apt-get update"
  unpack_packages "linux-image-$release"
  mv boot/vmlinuz-* vmlinuz
}

unpack_backported_kernel() {
  local release
  release=$(kernel_release latest) || die "Debian's backports have no kernel"
  unpack_packages linux-{base,binary,modules}-"$release"
  mv usr/lib/modules/*/vmlinuz vmlinuz
}

# Fills the current directory with vmlinuz, lib/modules, and in initramfs/ all but the init script.
unpack_kernel() {
  local release module
  if [[ $1 == latest ]]; then
    from_suite trixie-backports unpack_backported_kernel
  else
    unpack_stable_kernel "$1"
  fi
  [[ -d lib/modules ]] || ln -s usr/lib lib
  release=$(basename lib/modules/*)
  mkdir busybox
  (cd busybox && unpack_packages busybox-static)
  depmod -b . "$release"

  mkdir -p initramfs/{bin,dev,host,modules}
  cp busybox/bin/busybox initramfs/bin/
  modprobe -d "$PWD" -S "$release" -C /dev/null --show-depends -a "${BOOT_MODULES[@]}" |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
    while read -r module; do
      xz -dcf "$module" >"initramfs/modules/${module##*/}"
      echo "${module##*/}" >>initramfs/modules/order
    done
}

# set_up_guest SERIES. Debian 12's own QEMU has no igb.
set_up_guest() {
  cached qemu from_suite bookworm-backports unpack_packages qemu-system-{x86,common,data} seabios
  cached "linux-$1" unpack_kernel "$1"
}

# write_initramfs KERNEL_DIRECTORY FILE. The kernel unpacks concatenated archives in turn.
write_initramfs() {
  {
    (cd "$1/initramfs" && find . | cpio --quiet -o -H newc)
    (cd "$ROOT/tests/vm" && echo init | cpio --quiet -o -H newc)
  } >"$2"
}
