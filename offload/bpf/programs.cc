#include "offload/bpf/programs.h"

#include <sys/stat.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <cstdio>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "bpf/ft_switch.skel.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/hooks.h"

namespace flowtier {
namespace {

static_assert(sizeof(ft_flow) == 64 && sizeof(ft_step) == 128 && sizeof(ft_whole_line) == 64);

thread_local std::string* libbpf_text = nullptr;

int CollectLibbpfMessage(libbpf_print_level subtable, const char* format, va_list arguments) {
  char* text = nullptr;
  if (subtable == LIBBPF_WARN && libbpf_text != nullptr &&
      vasprintf(&text, format, arguments) >= 0) {
    libbpf_text->append(text);
    free(text);
  }
  return 0;
}

// Slots past the last bucket, for the flows that the last ones have no room for.
constexpr uint32_t kSpillSlots = 256;

}  // namespace

LibbpfMessages::LibbpfMessages() {
  libbpf_set_print(CollectLibbpfMessage);
  libbpf_text = &text_;
}

LibbpfMessages::~LibbpfMessages() { libbpf_text = nullptr; }

absl::Status LibbpfMessages::Error(absl::string_view doing, int error) const {
  constexpr size_t kLongest = 1500;
  const absl::Status status = SystemError(doing, error);
  absl::string_view words = absl::StripAsciiWhitespace(text_);
  if (words.empty()) return status;
  if (words.size() > kLongest) words.remove_prefix(words.size() - kLongest);
  absl::ConsumePrefix(&words, "libbpf: Kernel error message: ");
  return {status.code(), absl::StrCat(status.message(), " (", words, ")")};
}

absl::StatusOr<std::unique_ptr<BpfPrograms>> BpfPrograms::Load(uint32_t flows, uint32_t cookie,
                                                               uint32_t workers) {
  struct stat netns;
  if (stat("/proc/thread-self/ns/net", &netns) != 0) {
    return SystemError("identify the network namespace (is /proc mounted?)");
  }
  std::random_device random;
  std::unique_ptr<BpfPrograms> programs(new BpfPrograms);
  programs->max_flows = flows;
  programs->max_records = flows + flows / 8 + 1024;
  programs->config = {.buckets = 2 * flows + 2048,
                      .cookie = cookie | 1U << 31,  // So that no mark made from it is zero.
                      .netns = static_cast<uint32_t>(netns.st_ino)};
  for (auto& seed : programs->config.seeds) seed = uint64_t{random()} << 32 | random();

  // The tracepoints need more of the kernel than forwarding does.
  programs->redirect_errors_ = programs->OpenAndLoad(workers, true);
  if (!programs->redirect_errors_.ok()) RETURN_IF_ERROR(programs->OpenAndLoad(workers, false));
  RETURN_IF_ERROR(programs->MapArrays());
  return programs;
}

BpfPrograms::~BpfPrograms() { ft_switch__destroy(skeleton_); }

absl::Status BpfPrograms::OpenAndLoad(uint32_t workers, bool with_tracepoints) {
  const LibbpfMessages messages;
  ft_switch__destroy(skeleton_);
  skeleton_ = ft_switch__open();
  if (skeleton_ == nullptr) return messages.Error("open the BPF programs", errno);
  skeleton_->rodata->config = config;
  skeleton_->rodata->has_xdp_metadata = KernelHasXdpMetadata();
  const auto& maps = skeleton_->maps;
  bpf_map__set_max_entries(maps.flows, config.buckets + kSpillSlots);
  bpf_map__set_max_entries(maps.wide_keys, config.buckets + kSpillSlots);
  bpf_map__set_max_entries(maps.steps, 1 + max_records);
  bpf_map__set_max_entries(maps.punt_queues, 2 * workers);
  for (bpf_program* program : {skeleton_->progs.ft_refused, skeleton_->progs.ft_not_sent,
                               skeleton_->progs.ft_bad_tunnel}) {
    bpf_program__set_autoload(program, with_tracepoints);
  }

  const int error = -ft_switch__load(skeleton_);
  if (error == EPERM) {
    return absl::PermissionDeniedError(
        "not permitted to load BPF programs; run as root, or with CAP_BPF, CAP_PERFMON, "
        "CAP_NET_ADMIN, CAP_NET_RAW, CAP_IPC_LOCK and CAP_SYS_ADMIN");
  }
  if (error != 0) {
    return messages.Error(
        "load the BPF programs (they need Linux 6.1 or later, with CONFIG_BPF_JIT, "
        "CONFIG_XDP_SOCKETS and CONFIG_NET_CLS_BPF)",
        error);
  }
  bpf_program__set_autoattach(skeleton_->progs.ft_not_sent, false);
  bpf_program__set_autoattach(skeleton_->progs.ft_bad_tunnel, false);
  if (const int failure = -ft_switch__attach(skeleton_); failure != 0) {
    return messages.Error("attach to the XDP tracepoints", failure);
  }
  return absl::OkStatus();
}

absl::Status BpfPrograms::WatchSends(bool watch) {
  return Watch(skeleton_->progs.ft_not_sent, skeleton_->links.ft_not_sent, watch);
}

absl::Status BpfPrograms::WatchTunnels(bool watch) {
  return Watch(skeleton_->progs.ft_bad_tunnel, skeleton_->links.ft_bad_tunnel, watch);
}

void BpfPrograms::SetVxlanInUse(bool in_use) { skeleton_->bss->vxlan_in_use = in_use; }

absl::Status BpfPrograms::Watch(bpf_program* program, bpf_link*& link, bool watch) {
  if (!redirect_errors_.ok() || watch == (link != nullptr)) return absl::OkStatus();
  const LibbpfMessages messages;
  bpf_link__destroy(link);
  link = watch ? bpf_program__attach(program) : nullptr;
  if (watch && link == nullptr) return messages.Error("attach to a tracepoint", errno);
  return absl::OkStatus();
}

template <typename T>
absl::Status BpfPrograms::Map(const bpf_map* map, std::span<T>& view) {
  const size_t bytes = size_t{bpf_map__max_entries(map)} * bpf_map__value_size(map);
  ASSIGN_OR_RETURN(Mapping mapping, Mapping::Create(bytes, bpf_map__fd(map)));
  view = {mapping.At<T>(), bytes / sizeof(T)};
  mappings_.push_back(std::move(mapping));
  return absl::OkStatus();
}

absl::Status BpfPrograms::MapArrays() {
  const auto& maps = skeleton_->maps;
  flows_map_id = MapInfo(bpf_map__fd(maps.flows)).id;
  devices = skeleton_->bss->devices;
  ports = skeleton_->bss->ports;
  whole_tables = skeleton_->bss->whole_tables;
  captures = skeleton_->bss->captures;
  RETURN_IF_ERROR(Map(maps.flows, flows));
  RETURN_IF_ERROR(Map(maps.wide_keys, wide_keys));
  RETURN_IF_ERROR(Map(maps.meters, meters));
  RETURN_IF_ERROR(Map(maps.punt_queues, punt_queues));
  return Map(maps.steps, steps);
}

int BpfPrograms::XdpFd() const { return bpf_program__fd(skeleton_->progs.ft_xdp); }
int BpfPrograms::TcFd() const { return bpf_program__fd(skeleton_->progs.ft_tc); }
int BpfPrograms::PuntReceiveFd() const { return bpf_program__fd(skeleton_->progs.ft_punt_receive); }
int BpfPrograms::PuntReturnFd() const { return bpf_program__fd(skeleton_->progs.ft_punt_return); }
int BpfPrograms::FlowerEntryFd() const { return bpf_program__fd(skeleton_->progs.ft_flower_entry); }
int BpfPrograms::FlowerMissFd() const { return bpf_program__fd(skeleton_->progs.ft_flower_miss); }
int BpfPrograms::CaptureFd() const { return bpf_program__fd(skeleton_->progs.ft_capture); }
int BpfPrograms::CaptureRingsMapFd() const { return bpf_map__fd(skeleton_->maps.capture_rings); }
int BpfPrograms::EgressMapFd() const { return bpf_map__fd(skeleton_->maps.egress); }
int BpfPrograms::SocketMapFd() const { return bpf_map__fd(skeleton_->maps.sockets); }
int BpfPrograms::CountersMapFd() const { return bpf_map__fd(skeleton_->maps.counters); }
int BpfPrograms::MeteredSendsMapFd() const { return bpf_map__fd(skeleton_->maps.metered_sends); }
int BpfPrograms::WholePartsMapFd() const { return bpf_map__fd(skeleton_->maps.whole_parts); }
int BpfPrograms::TunnelsMapFd() const { return bpf_map__fd(skeleton_->maps.tunnels); }

bpf_map_info MapInfo(int map) {
  bpf_map_info info{};
  uint32_t length = sizeof(info);
  bpf_obj_get_info_by_fd(map, &info, &length);
  return info;
}

std::vector<uint64_t> ReadCounters(int map) {
  const bpf_map_info info = MapInfo(map);
  const bool per_cpu = info.type == BPF_MAP_TYPE_PERCPU_ARRAY;
  if (!per_cpu && info.type != BPF_MAP_TYPE_ARRAY) return {};
  const size_t each = (info.value_size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
  std::vector<uint64_t> values(each * (per_cpu ? libbpf_num_possible_cpus() : 1));
  const uint32_t index = 0;
  if (bpf_map_lookup_elem(map, &index, values.data()) != 0) return {};
  for (size_t i = each; i < values.size(); ++i) values[i % each] += values[i];
  values.resize(each);
  return values;
}

}  // namespace flowtier
