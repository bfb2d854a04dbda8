#include "offload/bpf/maps.h"

#include <sys/stat.h>
#include <bpf/libbpf.h>

#include <random>

#include "bpf/ft_switch.skel.h"
#include "datapath/base/status_macros.h"
#include "offload/bpf/base/libbpf.h"
#include "offload/bpf/connection_map.h"

namespace flowtier {
namespace {

static_assert(sizeof(ft_port) == 64 && sizeof(ft_step) == 128);
static_assert(sizeof(ft_candidates) == sizeof(ft_step) &&
              offsetof(ft_candidates, target) == offsetof(ft_step, target));

}  // namespace

absl::StatusOr<std::unique_ptr<BpfMaps>> BpfMaps::Create(uint32_t flows, uint32_t cookie,
                                                         const ft_table_shape& connections,
                                                         uint32_t workers) {
  struct stat netns;
  if (stat("/proc/thread-self/ns/net", &netns) != 0) {
    return SystemError("identify the network namespace (is /proc mounted?)");
  }
  std::random_device random;
  std::unique_ptr<BpfMaps> maps(new BpfMaps);
  maps->table_shape = connections;
  maps->max_flows = flows;
  maps->max_records = flows + flows / 8 + 1024;
  maps->config = {.seed = uint64_t{random()} << 32 | random(),
                  .cookie = cookie | 1U << 31,  // So that no mark made from it is zero.
                  .netns = static_cast<uint32_t>(netns.st_ino)};
  const int cpus = libbpf_num_possible_cpus();
  if (cpus < 0) return SystemError("count the processors (is /sys mounted?)", -cpus);
  Descriptor example;  // The kernel wants one of what a map of maps will hold.
  const auto prepare = [&](ft_switch& skeleton) -> absl::Status {
    ASSIGN_OR_RETURN(example, ConnectionMap::CreateArray(connections));
    bpf_map__set_inner_map_fd(skeleton.maps.connections, example.Get());
    maps->Prepare(skeleton, workers, cpus);
    return absl::OkStatus();
  };
  ASSIGN_OR_RETURN(maps->skeleton_, LoadSkeleton(prepare));
  RETURN_IF_ERROR(maps->MapArrays());
  return maps;
}

void BpfMaps::Prepare(ft_switch& skeleton, uint32_t workers, uint32_t cpus) const {
  bpf_map__set_max_entries(skeleton.maps.cpu_counters, cpus);
  bpf_map__set_max_entries(skeleton.maps.steps, 1 + cpus + max_records);
  bpf_map__set_max_entries(skeleton.maps.stages, max_flows / 8 + 1024);
  bpf_map__set_max_entries(skeleton.maps.punt_queues, 2 * workers);
  bpf_program* program;
  bpf_object__for_each_program(program, skeleton.obj) bpf_program__set_autoload(program, false);
}

// Constants stay with their programs, which the verifier specialises by them.
absl::Status BpfMaps::ShareWith(ft_switch& other) const {
  bpf_map* theirs = nullptr;
  bpf_map* own;
  bpf_object__for_each_map(own, skeleton_->obj) {
    theirs = bpf_object__next_map(other.obj, theirs);
    if ((bpf_map__map_flags(own) & BPF_F_RDONLY_PROG) != 0) continue;
    if (const int error = -bpf_map__reuse_fd(theirs, bpf_map__fd(own)); error != 0) {
      return SystemError(absl::StrCat("share the BPF map ", bpf_map__name(own)), error);
    }
  }
  return absl::OkStatus();
}

void BpfMaps::SetUdpTunnelsInUse(bool in_use) { skeleton_->bss->udp_tunnels_in_use = in_use; }

void BpfMaps::CountWithdrawal() { ++std::atomic_ref(skeleton_->bss->withdrawals); }

std::vector<FlowKey> BpfMaps::TakeHeavyPackets() {
  ring_buffer__consume(heavy_ring_.get());
  return std::exchange(heavy_, {});
}

template <typename T>
absl::Status BpfMaps::Map(const bpf_map* map, std::span<T>& view) {
  const size_t bytes = size_t{bpf_map__max_entries(map)} * bpf_map__value_size(map);
  ASSIGN_OR_RETURN(Mapping mapping, Mapping::Create(bytes, bpf_map__fd(map)));
  view = {mapping.At<T>(), bytes / sizeof(T)};
  mappings_.push_back(std::move(mapping));
  return absl::OkStatus();
}

absl::Status BpfMaps::MapArrays() {
  const auto& maps = skeleton_->maps;
  cpu_counters_map_id = MapInfo(bpf_map__fd(maps.cpu_counters)).id;
  devices = skeleton_->bss->devices;
  ports = skeleton_->bss->ports;
  whole_tables = skeleton_->bss->whole_tables;
  captures = skeleton_->bss->captures;
  upcalls = &skeleton_->bss->upcalls;
  lost_samples = &skeleton_->bss->lost_samples;
  fixed_part = &skeleton_->bss->fixed_part;
  fixed_part_at =
      MapWord::At(MapInfo(bpf_map__fd(maps.bss)).id,
                  offsetof(std::remove_pointer_t<decltype(skeleton_->bss)>, fixed_part));
  const auto take = [](void* keys, void* key, size_t /*size*/) {
    static_cast<std::vector<FlowKey>*>(keys)->push_back(*static_cast<const FlowKey*>(key));
    return 0;
  };
  heavy_ring_.reset(ring_buffer__new(bpf_map__fd(maps.heavy_packets), take, &heavy_, nullptr),
                    ring_buffer__free);
  if (heavy_ring_ == nullptr) return SystemError("map the ring of heavy packets");
  RETURN_IF_ERROR(Map(maps.stages, stages));
  RETURN_IF_ERROR(Map(maps.cpu_counters, cpu_counters));
  RETURN_IF_ERROR(Map(maps.meters, meters));
  RETURN_IF_ERROR(Map(maps.punt_queues, punt_queues));
  return Map(maps.steps, steps);
}

int BpfMaps::CaptureRingsMapFd() const { return bpf_map__fd(skeleton_->maps.capture_rings); }
int BpfMaps::ConnectionsMapFd() const { return bpf_map__fd(skeleton_->maps.connections); }
int BpfMaps::EgressMapFd() const { return bpf_map__fd(skeleton_->maps.egress); }
int BpfMaps::SocketMapFd() const { return bpf_map__fd(skeleton_->maps.sockets); }
int BpfMaps::CountersMapFd() const { return bpf_map__fd(skeleton_->maps.counters); }
int BpfMaps::PortCountersMapFd() const { return bpf_map__fd(skeleton_->maps.port_counters); }
int BpfMaps::SampleRingMapFd() const { return bpf_map__fd(skeleton_->maps.sample_ring); }
int BpfMaps::ArenaMapFd() const { return bpf_map__fd(skeleton_->maps.arena); }
int BpfMaps::TunnelsMapFd() const { return bpf_map__fd(skeleton_->maps.tunnels); }

}  // namespace flowtier
