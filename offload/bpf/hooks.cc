#include "offload/bpf/hooks.h"

#include <linux/if_link.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/match.h"
#include "offload/bpf/base/libbpf.h"
#include "offload/netlink/link_monitor.h"

namespace flowtier {
namespace {

// Newer than the headers.
const auto kTcxIngress = static_cast<bpf_attach_type>(46);
const auto kTcxEgress = static_cast<bpf_attach_type>(47);

bpf_tc_hook IngressHook(int ifindex) {
  return {.sz = sizeof(bpf_tc_hook), .ifindex = ifindex, .attach_point = BPF_TC_INGRESS};
}

// Early, but not priority 1, which is the likeliest to hold another kind of filter.
bpf_tc_opts OurFilter() {
  return {.sz = sizeof(bpf_tc_opts), .handle = kHookFilterHandle, .priority = 7};
}

// All zero if `program` is not open.
bpf_prog_info InfoOf(int program) {
  bpf_prog_info info{};
  uint32_t length = sizeof(info);
  bpf_obj_get_info_by_fd(program, &info, &length);
  return info;
}

// The program with this id, if it is one of flowtier's.
Descriptor OpenIfOurs(uint32_t id) {
  Descriptor program(bpf_prog_get_fd_by_id(id));
  return absl::StartsWith(InfoOf(program.Get()).name, "ft_") ? std::move(program) : Descriptor();
}

std::vector<uint32_t> TcxIngressIds(int ifindex) {
  std::array<uint32_t, 64> ids;
  uint32_t count = ids.size();
  if (bpf_prog_query(ifindex, kTcxIngress, 0, nullptr, ids.data(), &count) != 0) return {};
  return {ids.begin(), ids.begin() + count};
}

Descriptor FindInTcx(int ifindex) {
  for (const uint32_t id : TcxIngressIds(ifindex)) {
    if (Descriptor program = OpenIfOurs(id)) return program;
  }
  return {};
}

Descriptor FindInClsact(int ifindex) {
  const bpf_tc_hook hook = IngressHook(ifindex);
  bpf_tc_opts filter = OurFilter();
  return bpf_tc_query(&hook, &filter) == 0 ? OpenIfOurs(filter.prog_id) : Descriptor();
}

}  // namespace

absl::Status AttachXdp(int ifindex, int program, bool generic) {
  const LibbpfMessages messages;
  const uint32_t mode = generic ? XDP_FLAGS_SKB_MODE : XDP_FLAGS_DRV_MODE;
  const int error = -bpf_xdp_attach(ifindex, program, mode | XDP_FLAGS_UPDATE_IF_NOEXIST, nullptr);
  return error == 0 ? absl::OkStatus() : messages.Error("attach the XDP program", error);
}

absl::Status AttachTc(int ifindex, int program) {
  if (bpf_prog_attach(program, ifindex, kTcxIngress, 0) == 0) return absl::OkStatus();
  if (errno != EINVAL) return SystemError("attach the tc program");

  bpf_tc_hook hook = IngressHook(ifindex);
  {
    const LibbpfMessages messages;
    if (const int error = -bpf_tc_hook_create(&hook); error != 0 && error != EEXIST) {
      return messages.Error("add a clsact qdisc (it takes the sch_ingress module)", error);
    }
  }
  const LibbpfMessages messages;
  bpf_tc_opts filter = OurFilter();
  filter.prog_fd = program;
  const int error = -bpf_tc_attach(&hook, &filter);
  if (error == 0) return absl::OkStatus();
  return messages.Error("add the tc filter (it takes the cls_bpf module)", error);
}

absl::Status ReplaceXdp(int ifindex, int program, bool generic) {
  const LibbpfMessages messages;
  const int error =
      -bpf_xdp_attach(ifindex, program, generic ? XDP_FLAGS_SKB_MODE : XDP_FLAGS_DRV_MODE, nullptr);
  return error == 0 ? absl::OkStatus() : messages.Error("replace the XDP program", error);
}

absl::Status ReplaceTc(int ifindex, int program) {
  if (const Descriptor old = FindInTcx(ifindex)) {
    const struct bpf_prog_attach_opts options = {
        .sz = sizeof(options), .flags = BPF_F_REPLACE, .replace_prog_fd = old.Get()};
    const bool replaced = bpf_prog_attach_opts(program, ifindex, kTcxIngress, &options) == 0;
    return replaced ? absl::OkStatus() : SystemError("replace the tc program");
  }
  if (!FindInClsact(ifindex)) return AttachTc(ifindex, program);
  const LibbpfMessages messages;
  const bpf_tc_hook hook = IngressHook(ifindex);
  bpf_tc_opts filter = OurFilter();
  filter.prog_fd = program;
  filter.flags = BPF_TC_F_REPLACE;
  const int error = -bpf_tc_attach(&hook, &filter);
  return error == 0 ? absl::OkStatus() : messages.Error("replace the tc filter", error);
}

bool IsSwitchProgram(uint32_t id) { return static_cast<bool>(OpenIfOurs(id)); }

Descriptor FindSwitchProgram(int ifindex) {
  Descriptor program = FindInTcx(ifindex);
  return program ? std::move(program) : FindInClsact(ifindex);
}

uint32_t ProgramId(int program) { return InfoOf(program).id; }

bool UsesAnyMap(int program, absl::Span<const uint32_t> map_ids) {
  std::vector<uint32_t> used(InfoOf(program).nr_map_ids);
  bpf_prog_info info = {.nr_map_ids = static_cast<uint32_t>(used.size()),
                        .map_ids = reinterpret_cast<uintptr_t>(used.data())};
  uint32_t length = sizeof(info);
  return bpf_obj_get_info_by_fd(program, &info, &length) == 0 &&
         std::ranges::find_first_of(used, map_ids) != used.end();
}

// libbpf_probe_bpf_helper would do, but it knows only older kernels' words for a refusal.
bool KernelHasXdpMetadata() {
  static const bool kHas = [] {
    const auto code = std::to_array<bpf_insn>({
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_xdp_adjust_meta},
        {.code = BPF_JMP | BPF_EXIT},
    });
    return static_cast<bool>(Descriptor(bpf_prog_load(BPF_PROG_TYPE_XDP, nullptr, "Dual BSD/GPL",
                                                      code.data(), code.size(), nullptr)));
  }();
  return kHas;
}

bool HasTcxEgress(int ifindex) {
  uint32_t count = 0;
  return bpf_prog_query(ifindex, kTcxEgress, 0, nullptr, nullptr, &count) == 0 && count > 0;
}

bool IsAloneAtTcxIngress(int ifindex) {
  const std::vector<uint32_t> ids = TcxIngressIds(ifindex);
  return !ids.empty() && std::ranges::all_of(ids, IsSwitchProgram);
}

absl::Status DetachXdp(int ifindex) {
  for (const uint32_t mode : {XDP_FLAGS_DRV_MODE, XDP_FLAGS_SKB_MODE}) {
    const LibbpfMessages messages;
    uint32_t id = 0;
    if (bpf_xdp_query_id(ifindex, mode, &id) != 0 || !OpenIfOurs(id)) continue;
    if (const int error = -bpf_xdp_detach(ifindex, mode, nullptr); error != 0) {
      return messages.Error("detach the XDP program", error);
    }
  }
  return absl::OkStatus();
}

void DetachTc(int ifindex) {
  if (const Descriptor program = FindInTcx(ifindex)) {
    bpf_prog_detach2(program.Get(), ifindex, kTcxIngress);
  }
  if (FindInClsact(ifindex)) {
    const bpf_tc_hook hook = IngressHook(ifindex);
    const bpf_tc_opts filter = OurFilter();
    bpf_tc_detach(&hook, &filter);
  }
}

}  // namespace flowtier
