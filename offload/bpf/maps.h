// BpfMaps: all the state of the switch's kernel programs, with the arrays mapped into this process.
// Any number of BpfPrograms can run on them. They outlive it while one of those is attached.

#ifndef FLOWTIER_OFFLOAD_BPF_MAPS_H_
#define FLOWTIER_OFFLOAD_BPF_MAPS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "bpf/layout.h"
#include "bpf/stage_layout.h"
#include "bpf/table/layout.h"
#include "datapath/base/posix.h"
#include "datapath/model/key.h"
#include "offload/bpf/skeleton.h"
#include "offload/restart/count_note.h"

struct bpf_map;
struct ring_buffer;

namespace flowtier {

class BpfMaps {
 public:
  static constexpr uint32_t kMaxFlows = 1 << 24;

  // Makes room for `flows` running flows. Daemons whose programs hand packets to each other, as
  // during a restart, need the same `cookie`.
  static absl::StatusOr<std::unique_ptr<BpfMaps>> Create(uint32_t flows, uint32_t cookie,
                                                         const ft_table_shape& connections,
                                                         uint32_t workers = 1);

  // Has a skeleton that is yet to be loaded use these maps in place of its own.
  absl::Status ShareWith(ft_switch& other) const;

  int CaptureRingsMapFd() const;
  int ConnectionsMapFd() const;  // Of maps: see ConnectionMap.
  int EgressMapFd() const;
  int SocketMapFd() const;
  int CountersMapFd() const;
  int PortCountersMapFd() const;
  int SampleRingMapFd() const;
  int ArenaMapFd() const;  // Of maps: see Arena.
  int TunnelsMapFd() const;

  void SetUdpTunnelsInUse(bool in_use);

  // Call it after unlinking a flow that has to do with stages.
  void CountWithdrawal();

  // The keys of the packets that have shown their connections to be heavy, since the last call.
  std::vector<FlowKey> TakeHeavyPackets();

  uint32_t max_flows;
  uint32_t max_records;  // With those of withdrawn flows, which keep them for a grace period.
  uint32_t cpu_counters_map_id;
  ft_config config;
  ft_table_shape table_shape;
  std::span<ft_device> devices;
  std::span<ft_port> ports;
  std::span<ft_cpu_counters> cpu_counters;
  std::span<ft_step> steps;  // Step 0, one for each processor (bpf/flows.h), and then the flows'.
  std::span<ft_stage> stages;
  std::span<ft_whole_table> whole_tables;
  std::span<ft_capture> captures;
  std::span<ft_meter> meters;
  std::span<ft_punt_queue> punt_queues;
  ft_upcalls* upcalls;
  __u64* lost_samples;
  ft_fixed_part* fixed_part;
  MapWord fixed_part_at;

 private:
  BpfMaps() = default;

  void Prepare(ft_switch& skeleton, uint32_t workers, uint32_t cpus) const;
  absl::Status MapArrays();
  template <typename T>
  absl::Status Map(const bpf_map* map, std::span<T>& view);

  Skeleton skeleton_;  // Without its programs.
  std::vector<Mapping> mappings_;
  std::vector<FlowKey> heavy_;
  std::shared_ptr<ring_buffer> heavy_ring_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_MAPS_H_
