// BpfDatapath: the programs, their maps, and what the tiers and whole tables need to write to
// those.

#ifndef FLOWTIER_OFFLOAD_BPF_DATAPATH_H_
#define FLOWTIER_OFFLOAD_BPF_DATAPATH_H_

#include <memory>

#include "absl/status/statusor.h"
#include "datapath/translate/counters.h"
#include "offload/bpf/old_tables.h"
#include "offload/bpf/programs.h"
#include "offload/bpf/table.h"

namespace flowtier {

struct BpfDatapath {
  struct Options {
    uint32_t flows;
    int masks_per_port;
    uint32_t workers;
    ft_table_shape connections;
  };

  // Attaches to no device. `journal` must outlive it.
  static absl::StatusOr<std::unique_ptr<BpfDatapath>> Load(const Options& options,
                                                           FlowJournal& journal);

  const std::unique_ptr<BpfMaps> maps;
  const std::unique_ptr<BpfPrograms> programs;
  const std::unique_ptr<GracePeriods> grace;
  const std::unique_ptr<BpfTable> table;
  OldTables old_tables{*grace};
};

// Adds packets that the programs have counted, in one of their ft_counters, to the totals.
void CreditProgramCounter(size_t counter, uint64_t packets, Counters& totals);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_DATAPATH_H_
