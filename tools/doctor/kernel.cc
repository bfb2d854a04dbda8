#include "tools/doctor/kernel.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <linux/capability.h>
#include <bpf/libbpf.h>

#include <cstdio>
#include <thread>

#include "absl/strings/str_join.h"
#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"
#include "offload/flower/probe.h"
#include "offload/netlink/links.h"
#include "tools/os/namespaces.h"
#include "tools/os/posix.h"

namespace flowtier::doctor {
namespace {

std::vector<std::string> MissingCapabilities() {
  __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  __user_cap_data_struct held[2] = {};
  syscall(SYS_capget, &header, held);
  std::vector<std::string> missing;
  for (const auto& [number, name] : {std::pair(CAP_BPF, "CAP_BPF"),
                                     {CAP_PERFMON, "CAP_PERFMON"},
                                     {CAP_NET_ADMIN, "CAP_NET_ADMIN"},
                                     {CAP_NET_RAW, "CAP_NET_RAW"},
                                     {CAP_IPC_LOCK, "CAP_IPC_LOCK"},
                                     {CAP_SYS_ADMIN, "CAP_SYS_ADMIN"}}) {
    if ((held[CAP_TO_INDEX(number)].effective & CAP_TO_MASK(number)) == 0) missing.push_back(name);
  }
  return missing;
}

absl::Status AddVethInNewNamespace() {
  RETURN_IF_ERROR(os::UnshareNetwork());
  ASSIGN_OR_RETURN(Links links, Links::Open());
  return links.AddVeth("a", "b", 1, 1500);
}

// The namespace, and the veth in it, end with the thread.
absl::Status ProbeVeth() {
  absl::Status status;
  std::thread([&] { status = AddVethInNewNamespace(); }).join();
  return status;
}

// Why no daemon could start, or nothing.
std::string ProbeEssentials() {
  libbpf_set_print(nullptr);
  if (libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_XDP, nullptr) != 1 ||
      libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_SCHED_CLS, nullptr) != 1) {
    return "it does not load BPF programs; it needs CONFIG_BPF_SYSCALL, and must not be locked "
           "down";
  }
  if (!Descriptor(socket(AF_XDP, SOCK_RAW | SOCK_CLOEXEC, 0)))
    return "it has no AF_XDP sockets (CONFIG_XDP_SOCKETS)";
  return std::string(ProbeVeth().message());
}

}  // namespace

void CheckKernel(const v1::GetStatusResponse* daemon, Findings& findings) {
  utsname system;
  uname(&system);
  findings.kernel = system.release;
  std::pair<int, int> version;
  std::sscanf(system.release, "%d.%d", &version.first, &version.second);
  if (version < std::pair(6, 1)) findings.all.push_back({true, "kernel", "it is older than 6.1"});
  if (os::ReadFile("/proc/sys/net/core/bpf_jit_enable").value_or("") == "0\n") {
    findings.all.push_back(
        {true, "kernel", "BPF programs are not compiled", "sysctl net.core.bpf_jit_enable=1"});
  }
  if (access("/sys/kernel/btf/vmlinux", F_OK) != 0) {
    findings.all.push_back({false, "kernel",
                            "without CONFIG_DEBUG_INFO_BTF there is no `flowtier hops`, and some "
                            "drops are not counted"});
  }

  const std::vector<std::string> missing = MissingCapabilities();
  if (!missing.empty()) {
    findings.all.push_back({daemon == nullptr, "privileges",
                            "some checks, like flowtierd, need " + absl::StrJoin(missing, ", "),
                            "sudo flowtier doctor"});
  }
  if (daemon != nullptr) {
    for (const v1::TierStatus& tier : daemon->tiers())
      findings.tiers.push_back({tier.name(), tier.reason()});
    return;
  }
  const std::string none = missing.empty() ? ProbeEssentials() : "unknown without privileges";
  if (missing.empty() && !none.empty()) findings.all.push_back({true, "kernel", none});
  const std::string no_flower = none.empty() ? std::string(ProbeFlower().message()) : none;
  findings.tiers = {
      {"hw", no_flower}, {"xdp", none}, {"tc-bpf", none}, {"tc", no_flower}, {"user", none}};
}

}  // namespace flowtier::doctor
