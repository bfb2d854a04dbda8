# Gets what ./dev needs: Debian packages, and tools that are kept in the cache instead of being
# installed. To be sourced with ROOT set to the repository. Writes nothing to standard output.
# shellcheck shell=bash disable=SC2034

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/flowtier

BUILD_PACKAGES=(
  bazel-bootstrap g++ lld-19 pkg-config clang-19 bpftool dpkg-dev
  libabsl-dev libbpf-dev libcli11-dev libgrpc++-dev libmnl-dev libnl-3-dev libnl-route-3-dev
  libprotobuf-dev libspdlog-dev libsqlite3-dev libssl-dev libsystemd-dev libxdp-dev prometheus-cpp-dev
  libyaml-cpp-dev nlohmann-json3-dev protobuf-compiler protobuf-compiler-grpc
  ethtool iproute2 iputils-ping
)
# The last line is what the unpacked Open vSwitch, OVN and nfdump link against.
TEST_PACKAGES=(
  gnuplot-nox groff-base libbenchmark-dev libclang-rt-19-dev libgmock-dev libgtest-dev nftables openssl
  python3 python3-venv socat tcpdump
  libbpf1 libbz2-1.0 libcap-ng0 libnuma1 libssl3 libunbound8 libxdp1
)
# From the second line on, what the unpacked Podman and libvirt link against.
RUNTIME_PACKAGES=(
  iptables
  libdevmapper1.02.1 libgpgme11 libparted2 libpcap0.8 libpciaccess0 libseccomp2 libsubid4 libvirt0
)
LINT_PACKAGES=(clang-format-19 clang-tidy-22 libclang-rt-22-dev shellcheck)
# From the second line on, what the unpacked QEMU links against.
VM_PACKAGES=(
  cpio debian-archive-keyring iproute2 kmod procps systemd xz-utils
  libaio1 libbpf1 libcapstone4 libfdt1 libfuse3-3 libglib2.0-0 libgnutls30 libibverbs1
  libjpeg62-turbo libnuma1 libpixman-1-0 libpmem1 libpng16-16 librdmacm1 libsasl2-2 libseccomp2
  libslirp0 libudev1 liburing2 libvdeplug2 libzstd1
)
# The compiler that Debian's kernels were built with, and what their build scripts link against.
NIC_PACKAGES=(gcc-12 libelf1 make)

# The newest grpcurl that builds with Debian 12's Go 1.19, a cnitool with GC and STATUS, and a
# buildifier that builds with it too.
GRPCURL_MODULE=github.com/fullstorydev/grpcurl/cmd/grpcurl@v1.9.2
CNITOOL_MODULE=github.com/containernetworking/cni/cnitool@v1.2.3
BUILDIFIER_MODULE=github.com/bazelbuild/buildtools/buildifier@v0.0.0-20231115204819-d4c9dccdfbb1

note() {
  echo "dev: $*" >&2
}

die() {
  note "$@"
  exit 1
}

usage_error() {
  note "$* (see ./dev --help)"
  exit 2
}

have() {
  command -v "$1" >/dev/null
}

append_path() {
  [[ :$PATH: == *":$1:"* ]] || PATH=$PATH:$1
}

append_path /usr/sbin
append_path /sbin
append_path "$CACHE/bin"

# A failure is not fatal: one unreachable third-party source must not stand in the way.
update_package_lists() {
  apt-get update -qq >&2 || note "apt-get update failed; using the package lists as they are"
}

install_packages() {
  have dpkg-query || die "this script needs Debian 12; elsewhere, install the equivalents of: $*"
  local installed package missing=()
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  ((EUID == 0)) || die "packages are missing. Run this command with sudo, or first run:
  sudo apt-get install --no-install-recommends ${missing[*]}"

  note "installing ${missing[*]}"
  update_package_lists
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends --no-remove \
    -o DPkg::Lock::Timeout=300 "${missing[@]}" </dev/null >&2 || die "cannot install ${missing[*]}"
  # A running Bazel server would remember that the libraries were missing.
  if [[ -e $ROOT/bazel-out ]] && have bazel; then
    (cd "$ROOT" && bazel shutdown) >&2
  fi
}

# cached NAME COMMAND...: fills $CACHE/NAME once, by running COMMAND in an empty directory.
# An interrupted or failed attempt leaves nothing under that name.
cached() {
  local target=$CACHE/$1
  [[ ! -d $target ]] || return 0
  mkdir -p "$CACHE"
  (
    flock 9
    [[ ! -d $target ]] || exit 0
    rm -rf "$target.partial"
    mkdir "$target.partial"
    cd "$target.partial" || exit
    "${@:2}" >&2
    mv "$target.partial" "$target"
  ) 9>"$target.lock"
}

# Unpacks Debian packages into the current directory. Their scripts do not run, so no service
# starts and no kernel is installed.
unpack_packages() {
  note "unpacking $* into $CACHE"
  local download=(apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$@") archive
  if ! "${download[@]}"; then
    ((EUID == 0)) || die "cannot download $*; try again after: sudo apt-get update"
    update_package_lists
    "${download[@]}" || die "cannot download $*"
  fi
  for archive in ./*.deb; do
    dpkg-deb -x "$archive" . || die "cannot unpack $archive"
    rm "$archive"
  done
}

# from_suite SUITE COMMAND...: runs COMMAND with an apt that knows only that suite of the machine's
# own Debian mirror, and keeps its lists apart. The machine's apt learns nothing of it.
from_suite() (
  local suite=$1 home mirrors mirror
  # shellcheck disable=SC2016
  mirrors=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' \
    'Component: main' | uniq)
  home=$(mktemp -d)
  trap 'rm -rf "$home"' EXIT
  mkdir -p "$home/lists/partial"
  {
    [[ ! -v APT_CONFIG ]] || cat "$APT_CONFIG"
    cat <<END
Dir::Etc::SourceList "$home/sources.list";
Dir::Etc::SourceParts "-";
Dir::State::Lists "$home/lists";
Dir::State::Status "/dev/null";
Dir::Cache "$home";
APT::Sandbox::User "$(id -un)";
END
  } >"$home/apt.conf"
  export APT_CONFIG=$home/apt.conf
  # Others than Debian also call their suites bookworm.
  for mirror in $mirrors; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" \
      >"$home/sources.list"
    apt-get update -qq --error-on=any >&2 || continue
    "${@:2}"
    exit
  done
  die "none of apt's sources for Debian 12 is a mirror that has $suite"
)

link_into_path() {
  mkdir -p "$CACHE/bin"
  local program
  for program; do
    [[ $CACHE/bin/${program##*/} -ef $program ]] || ln -sf "$program" "$CACHE/bin/"
  done
}

set_up_openvswitch() {
  cached openvswitch unpack_packages openvswitch-common openvswitch-switch
  local usr=$CACHE/openvswitch/usr
  link_into_path "$usr"/bin/{ovs-appctl,ovs-ofctl,ovs-vsctl,ovsdb-tool} \
    "$usr/sbin/ovsdb-server" "$usr/lib/openvswitch-switch/ovs-vswitchd"
  export OVS_SCHEMA=$usr/share/openvswitch/vswitch.ovsschema
}

set_up_ovn() {
  set_up_openvswitch
  cached ovn unpack_packages busybox ovn-central ovn-common ovn-host
  link_into_path "$CACHE"/ovn/usr/bin/ovn-{appctl,controller,nbctl,northd,sbctl}
  ln -sf "$CACHE/ovn/bin/busybox" "$CACHE/bin/udhcpc"
}

unpack_openvswitch_suite() {
  unpack_packages netcat-openbsd openvswitch-source
  tar --extract --file usr/src/openvswitch/openvswitch.tar.gz
}

# For the tests that only `--all` runs.
set_up_openvswitch_suite() {
  install_packages curl libbsd0 wget
  cached openvswitch-suite unpack_openvswitch_suite
  link_into_path "$CACHE/openvswitch-suite/bin/nc.openbsd"
}

make_kubernetes() {
  have micromamba || die "the Kubernetes tests need micromamba, to get it from conda-forge"
  micromamba create -qy -p "$PWD/conda" --override-channels -c conda-forge \
    kubernetes-server=1.34 kubernetes-client=1.34 etcd coredns
}

# For the tests that only `--all` runs.
set_up_runtimes() {
  install_packages "${RUNTIME_PACKAGES[@]}"
  cached runtimes unpack_packages busybox-static conmon containerd libvirt-clients libvirt-daemon \
    libvirt-daemon-driver-qemu podman runc
  link_into_path "$CACHE"/runtimes/usr/bin/{containerd,containerd-shim-runc-v2,ctr,podman,virsh} \
    "$CACHE"/runtimes/usr/sbin/{libvirtd,runc}
  cached kubernetes make_kubernetes
  link_into_path "$CACHE"/kubernetes/conda/bin/{coredns,etcd,kubectl,kubelet} \
    "$CACHE"/kubernetes/conda/bin/kube-{apiserver,controller-manager,proxy}
}

set_up_controllers() {
  cached mininet unpack_packages mininet
  link_into_path "$CACHE/mininet/usr/bin/mnexec"
  make_environment "$CACHE/controllers" "$ROOT/tests/openvswitch/requirements.txt"
  link_into_path "$CACHE/controllers/bin/osken-manager"
}

# go_tool NAME MODULE: puts a Go program on PATH, from conda-forge or else from source.
go_tool() {
  local name=$1 module=$2
  ! have "$name" || return 0
  if have micromamba; then
    note "getting $name from conda-forge"
    if micromamba create -qy -p "$CACHE/$name" --override-channels -c conda-forge "$name" >&2; then
      link_into_path "$CACHE/$name/bin/$name"
      return 0
    fi
  fi
  note "building $module"
  (have go || install_packages golang-go ca-certificates) &&
    GOBIN=$CACHE/bin CGO_ENABLED=0 go install "$module" >&2
}

# make_environment HOME REQUIREMENTS: one of Python's cannot be moved, so it is made in its place.
make_environment() {
  cmp --silent "$2" "$1/requirements.txt" && return
  note "installing Python packages into $1"
  /usr/bin/python3 -m venv --clear "$1" >&2 || die "cannot make $1"
  "$1/bin/pip" install --quiet --requirement "$2" >&2 || die "cannot fill $1"
  cp "$2" "$1/requirements.txt"
}

# `flowtier-python` runs it.
set_up_python() {
  local home=$CACHE/python
  make_environment "$home" "$ROOT/tools/python/requirements.txt"
  [[ ! -x $home/bin/flowtier-python ]] || return 0
  # shellcheck disable=SC2016
  printf '#!/bin/sh\nPATH="%s:$PATH" exec python3 "$@"\n' "$home/bin" >"$home/bin/flowtier-python"
  chmod +x "$home/bin/flowtier-python"
  link_into_path "$home/bin/flowtier-python"
}

set_up_test_tools() {
  set_up_python
  cached cni unpack_packages containernetworking-plugins
  link_into_path "$CACHE/cni/usr/lib/cni/host-local"
  go_tool cnitool "$CNITOOL_MODULE" || note "cannot get cnitool, which the CNI tests need"
  set_up_ovn
  set_up_controllers
  cached collectors unpack_packages nfdump nfdump-sflow
  link_into_path "$CACHE"/collectors/usr/bin/{nfcapd,nfdump,sfcapd}
  cached prometheus unpack_packages prometheus
  link_into_path "$CACHE/prometheus/usr/bin/promtool"
  go_tool grpcurl "$GRPCURL_MODULE" || note "cannot get grpcurl, which one test needs"
}

set_up_buildifier() {
  go_tool buildifier "$BUILDIFIER_MODULE" || note "cannot get buildifier; skipping the Bazel files"
}
