// A BPF program on a netfilter hook is a firewall. Every daemon of the machine must take it for its
// own host's, so this runs only in a guest. It needs Linux 6.4.

#include <sys/syscall.h>
#include <unistd.h>
#include <linux/bpf.h>
#include <linux/netfilter.h>

#include <array>

#include "absl/strings/match.h"
#include "tests/system/harness/tunnel_fixture.h"

namespace flowtier {
namespace {

// Newer than the headers.
constexpr uint32_t kNetfilterProgram = 32;
constexpr uint32_t kNetfilterAttachment = 45;

// Drops all the IPv4 that the calling thread's namespace receives, until it is closed.
Descriptor AttachDropper() {
  const std::array<bpf_insn, 2> code = {
      {{.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = NF_DROP}, {.code = BPF_JMP | BPF_EXIT}}};
  bpf_attr load = {};
  load.prog_type = kNetfilterProgram;
  load.expected_attach_type = kNetfilterAttachment;
  load.insns = reinterpret_cast<uintptr_t>(code.data());
  load.insn_cnt = code.size();
  load.license = reinterpret_cast<uintptr_t>("");
  const Descriptor program(syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load)));
  struct {
    int program, target;
    uint32_t attachment, flags, family, hook, priority, netfilter_flags;
  } link = {program.Get(), 0, kNetfilterAttachment, 0, NFPROTO_IPV4, NF_INET_LOCAL_IN, 1, 0};
  return Descriptor(syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof(link)));
}

using NetfilterLinkTest = TunnelTest;

TEST_P(NetfilterLinkTest, AppliesToCachedFlows) {
  AddHosts(1);
  AddUnderlay();
  Write(Batch({Insert(TunnelOf("t", {}))}));
  SetTunnelRules("in_port=9 actions=1");
  const Frame inner = BuildFrame({});
  const auto flow = [&] { return Explain("in_port=9,udp").flow(); };
  const auto await_xdp = [&] {
    Eventually("xdp receives", [&] {
      peer().Send(BuildFrame(FromPeer(inner, 100)));
      EXPECT_EQ(host(1).Receive(), inner);
      return TierOf(flow()) == "xdp";
    });
  };
  await_xdp();

  Descriptor link;
  Must(switch_ns().Enter([&] {
    link = AttachDropper();
    return link ? absl::OkStatus() : SystemError("attach to a netfilter hook");
  }));
  Eventually("the flow has left xdp", [&] {
    const v1::Flow now = flow();
    return TierOf(now) != "xdp" && absl::StrContains(RefusalOf(now, "xdp"), "BPF netfilter link");
  });
  const uint64_t before = Packets().Total();
  peer().Send(BuildFrame(FromPeer(BuildFrame({.ttl = 1}), 100)));
  Eventually("the host has had it", [&] { return Packets().Total() > before; });
  link = {};
  Eventually("the refusal has gone", [&] { return RefusalOf(flow(), "xdp").empty(); });
  await_xdp();
}

INSTANTIATE_PLACEMENTS(NetfilterLinkTest, testing::Values(kXdp));

}  // namespace
}  // namespace flowtier
