# Builds the simulated NIC for a guest's kernel. To be sourced after bazel/setup.sh.
# shellcheck shell=bash

NIC_SOURCES=("$ROOT"/tests/nic/{Kbuild,*.c,*.h})

# Fills the current directory with the headers of a kernel release and its build scripts.
unpack_headers() {
  local package=linux-headers-$1 parts
  apt-cache show "$package" &>/dev/null || ((EUID != 0)) || update_package_lists
  mapfile -t parts < <(apt-cache depends "$package" 2>/dev/null |
    grep -oE 'linux-(headers-.*-common|kbuild-.*)$')
  ((${#parts[@]} > 0)) || die "apt knows no $package. If that kernel has been superseded," \
    "delete $CACHE/linux-* to get the current one"
  unpack_packages "$package" "${parts[@]}"
}

# Fills the current directory with a module tree for `modprobe -d` that holds only the NIC.
compile_nic() {
  local release=$1 headers=$CACHE/linux-headers-$1/usr/src
  note "building the simulated NIC for Linux $release"
  mkdir -p source "lib/modules/$release"
  cp "${NIC_SOURCES[@]}" source/
  # Debian's own Makefile only includes the common one, by its installed path. BTF needs vmlinux.
  make -s -j "$(nproc)" -C "$headers/linux-headers-$release" -f "$headers"/*-common/Makefile \
    M="$PWD/source" CONFIG_DEBUG_INFO_BTF_MODULES= modules || die "cannot build the simulated NIC"
  strip --strip-debug -o "lib/modules/$release/flowtier_simnic.ko" source/flowtier_simnic.ko
  rm -r source
  touch "lib/modules/$release"/modules.{order,builtin,builtin.modinfo}
  depmod -b . "$release"
}

# set_up_nic KERNEL_DIRECTORY: sets `nic_modules` to the module tree for today's sources.
set_up_nic() {
  local release digest
  release=$(basename "$1"/lib/modules/*)
  digest=$(cat "${NIC_SOURCES[@]}" "${BASH_SOURCE[0]}" | sha256sum | cut -c 1-16)
  install_packages "${NIC_PACKAGES[@]}"
  cached "linux-headers-$release" unpack_headers "$release"
  cached "nic-$release-$digest" compile_nic "$release"
  # shellcheck disable=SC2034
  nic_modules=$CACHE/nic-$release-$digest
}
