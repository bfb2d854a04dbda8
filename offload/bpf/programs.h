// BpfPrograms: the switch's kernel programs, loaded, with their arrays mapped into this process.
// Those that are attached to a device, and their maps, outlive it.

#ifndef FLOWTIER_OFFLOAD_BPF_PROGRAMS_H_
#define FLOWTIER_OFFLOAD_BPF_PROGRAMS_H_

#include <linux/bpf.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "bpf/layout.h"
#include "datapath/base/posix.h"

struct bpf_link;
struct bpf_map;
struct bpf_program;
struct ft_switch;

namespace flowtier {

class BpfPrograms {
 public:
  static constexpr uint32_t kMaxFlows = 1 << 24;

  // Makes room for `flows` running flows. An error names the missing privilege or kernel feature.
  // Programs that hand packets to each other, as during a restart, need the same `cookie`.
  static absl::StatusOr<std::unique_ptr<BpfPrograms>> Load(uint32_t flows, uint32_t cookie,
                                                           uint32_t workers = 1);
  ~BpfPrograms();

  int XdpFd() const;
  int TcFd() const;
  int PuntReceiveFd() const;
  int PuntReturnFd() const;
  int FlowerEntryFd() const;
  int FlowerMissFd() const;
  int CaptureFd() const;
  int CaptureRingsMapFd() const;
  int EgressMapFd() const;
  int SocketMapFd() const;
  int CountersMapFd() const;
  int MeteredSendsMapFd() const;
  int WholePartsMapFd() const;
  int TunnelsMapFd() const;

  // Why redirects that fail after the verdict go uncounted; OK if they are counted.
  const absl::Status& RedirectErrorsCounted() const { return redirect_errors_; }
  // Whether to count the frames that drivers do not take, which slows every redirect a little.
  absl::Status WatchSends(bool watch);
  // Whether to count what tunnel devices refuse, which slows every drop of the machine a little.
  absl::Status WatchTunnels(bool watch);
  void SetVxlanInUse(bool in_use);

  uint32_t max_flows;
  uint32_t max_records;  // With those of withdrawn flows, which keep them for a grace period.
  uint32_t flows_map_id;
  ft_config config;
  std::span<ft_device> devices;
  std::span<ft_port> ports;
  std::span<ft_flow> flows;
  std::span<ft_flow_wide> wide_keys;
  std::span<ft_step> steps;
  std::span<ft_whole_table> whole_tables;
  std::span<ft_capture> captures;
  std::span<ft_meter> meters;
  std::span<ft_punt_queue> punt_queues;

 private:
  BpfPrograms() = default;

  absl::Status OpenAndLoad(uint32_t workers, bool with_tracepoints);
  absl::Status Watch(bpf_program* program, bpf_link*& link, bool watch);
  absl::Status MapArrays();
  template <typename T>
  absl::Status Map(const bpf_map* map, std::span<T>& view);

  ft_switch* skeleton_ = nullptr;
  std::vector<Mapping> mappings_;
  absl::Status redirect_errors_;
};

// All zero if `map` is not open.
bpf_map_info MapInfo(int map);

// The words of a map whose one element is an array of counters, summed over all CPUs. It may be an
// earlier release's, and so shorter. Empty if it is no such map.
std::vector<uint64_t> ReadCounters(int map);

// Collects what libbpf says on this thread while it exists, such as the kernel's own words on a
// refused request, or the verifier's.
class LibbpfMessages {
 public:
  LibbpfMessages();
  ~LibbpfMessages();

  // SystemError, followed by the last of those messages.
  absl::Status Error(absl::string_view doing, int error) const;

 private:
  std::string text_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_PROGRAMS_H_
