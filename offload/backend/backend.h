// Backend: all that forwards packets on this kernel: the BPF programs, the workers, the ports'
// devices and the tiers. It is the one place that knows which tiers there are.

#ifndef FLOWTIER_OFFLOAD_BACKEND_BACKEND_H_
#define FLOWTIER_OFFLOAD_BACKEND_BACKEND_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "datapath/afxdp/workers.h"
#include "offload/bpf/datapath.h"
#include "offload/ports/ports.h"
#include "offload/tier_list.h"

namespace flowtier {

class Backend {
 public:
  struct Options {
    std::filesystem::path state_directory;
    uint64_t store = 0;        // A hash of its database's id.
    std::set<TierKind> tiers;  // Those that are allowed.
    uint32_t bpf_flows;
    int bpf_masks;
    std::vector<std::optional<int>> worker_cpus;
    bool bypass_host_firewall;
    ft_table_shape connections;
  };

  // Touches no device. `lock` is the controller's. It, `journal` and `counters` must outlive this.
  static absl::StatusOr<std::unique_ptr<Backend>> Start(const Options& options, FairMutex& lock,
                                                        FlowJournal& journal, Counters& counters,
                                                        PacketInSink packet_in);

  BpfDatapath& Bpf() const { return *bpf_; }
  Workers& GetWorkers() const { return *workers_; }
  Ports& GetPorts() const { return *ports_; }
  Underlay& GetUnderlay() const { return ports_->GetTunnels().GetUnderlay(); }
  const TierList& Tiers() const { return tiers_; }

  // Whether a request about any device may have to wait for some driver.
  bool InDriver() const { return tiers_.InDriver() || ports_->InDriver(); }

  // Rung when a tier needs a Poll.
  const Doorbell& TierNews() const { return tier_news_; }

 private:
  Backend() = default;

  absl::StatusOr<std::unique_ptr<Tier>> MakeTier(TierKind kind, const Options& options,
                                                 FlowJournal& journal) const;

  // Each may use those above it.
  Doorbell tier_news_;
  std::unique_ptr<BpfDatapath> bpf_;
  std::unique_ptr<Workers> workers_;
  std::unique_ptr<Ports> ports_;
  TierList tiers_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BACKEND_BACKEND_H_
