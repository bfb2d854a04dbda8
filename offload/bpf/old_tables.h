// OldTables: the BPF tables of earlier daemons, which go on counting until their programs have been
// replaced. Nothing is known of their layout. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_OLD_TABLES_H_
#define FLOWTIER_OFFLOAD_BPF_OLD_TABLES_H_

#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "offload/bpf/grace_periods.h"
#include "offload/bpf/keepsake.h"
#include "offload/tier.h"

namespace flowtier {

class OldTables {
 public:
  // It must outlive its entries.
  explicit OldTables(GracePeriods& grace) : grace_(grace) {}

  // Keeps the tables of these notes from being freed with their programs, by tying them to
  // `program`, which is to replace those.
  void Hold(absl::Span<const FlowNote> notes, int program);

  // For a note that is held, an entry that only drains. One whose table is gone has nothing to
  // count.
  std::unique_ptr<Tier::Entry> Open(FlowNote note);

  // Call it once no device has the old programs. Their tables are freed as the entries go.
  void Replaced() {
    tables_.clear();
    replaced_ = grace_.Request();
  }
  bool Settled() const { return replaced_ != 0 && grace_.Passed(replaced_); }

 private:
  struct Table {
    Mapping memory;
    size_t bytes = 0;
    Keepsake keepsake;
  };
  class Entry;

  GracePeriods& grace_;
  absl::flat_hash_map<uint32_t, std::shared_ptr<Table>> tables_;  // By map id.
  GracePeriods::Ticket replaced_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_OLD_TABLES_H_
