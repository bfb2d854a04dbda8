#include "tools/hops/tracer.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include <algorithm>

#include "absl/strings/strip.h"
#include "datapath/base/posix.h"
#include "datapath/base/status_macros.h"
#include "tools/hops/ft_hops.skel.h"

namespace flowtier::hops {
namespace {

absl::Status CheckTraceable(const Match& match) {
  const auto refuse = [](absl::string_view what) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot follow packets by ", what, "; match on IP, TCP, UDP or ICMP fields"));
  };
  for (const FieldBits& term : match.Terms()) {
    const FieldInfo& field = Describe(term.field);
    const bool is_ip = match.Implies(Prerequisite::kIp);
    if (term.field == Field::kEthType && !is_ip) return refuse("that Ethernet type");
    const bool of_ip = field.prerequisite != Prerequisite::kNone && !field.IsMetadata() &&
                       term.field != Field::kVlanPcp && term.field != Field::kSctpSrc &&
                       term.field != Field::kSctpDst;
    if (term.field != Field::kEthType && !of_ip) return refuse(field.name);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Tracer>> Tracer::Start(const Match& match) {
  RETURN_IF_ERROR(CheckTraceable(match));
  libbpf_set_print(nullptr);
  std::unique_ptr<Tracer> self(new Tracer);
  self->kernel_types_ = btf__load_vmlinux_btf();
  if (self->kernel_types_ == nullptr) {
    return absl::UnimplementedError("tracing needs a kernel with CONFIG_DEBUG_INFO_BTF");
  }
  self->programs_ = ft_hops__open();
  if (self->programs_ == nullptr) return SystemError("open the tracing programs");
  std::ranges::copy(match.value.words, self->programs_->rodata->wanted);
  std::ranges::copy(match.mask.words, self->programs_->rodata->wanted_mask);
  if (const int error = -ft_hops__load(self->programs_); error != 0) {
    return SystemError(error == EPERM ? "load the tracing programs (run as root, as with sudo)"
                                      : "load the tracing programs (they need Linux 6.1 or later)",
                       error);
  }
  const auto keep = [](void* events, void* event, size_t /*bytes*/) {
    static_cast<std::vector<ft_hop_event>*>(events)->push_back(*static_cast<ft_hop_event*>(event));
    // Under a flood, the ring might never be empty.
    return static_cast<std::vector<ft_hop_event>*>(events)->size() < 1 << 16 ? 0 : -EAGAIN;
  };
  self->ring_ =
      ring_buffer__new(bpf_map__fd(self->programs_->maps.events), keep, &self->events_, nullptr);
  if (self->ring_ == nullptr) return SystemError("map the ring of events");
  if (const int error = -ft_hops__attach(self->programs_); error != 0)
    return SystemError("attach to the tracepoints", error);
  return self;
}

Tracer::~Tracer() {
  ring_buffer__free(ring_);
  ft_hops__destroy(programs_);
  btf__free(kernel_types_);
}

std::vector<ft_hop_event> Tracer::Read() {
  ring_buffer__consume(ring_);
  return std::exchange(events_, {});
}

void Tracer::Stop() { ft_hops__detach(programs_); }

uint64_t Tracer::Lost() const {
  uint64_t lost = programs_->bss->lost;
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, programs_->obj) {
    bpf_prog_info info{};
    uint32_t length = sizeof(info);
    bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &length);
    lost += info.recursion_misses;
  }
  return lost;
}

std::string Tracer::ReasonName(uint32_t reason) const {
  const int id = btf__find_by_name_kind(kernel_types_, "skb_drop_reason", BTF_KIND_ENUM);
  const btf_type* type = id > 0 ? btf__type_by_id(kernel_types_, id) : nullptr;
  for (int i = 0; type != nullptr && i < btf_vlen(type); ++i) {
    const auto& [name, value] = btf_enum(type)[i];
    if (static_cast<uint32_t>(value) != reason) continue;
    return std::string(
        absl::StripPrefix(btf__name_by_offset(kernel_types_, name), "SKB_DROP_REASON_"));
  }
  return absl::StrCat("reason ", reason);
}

}  // namespace flowtier::hops
