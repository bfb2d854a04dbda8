// OldTables: the BPF tables of earlier daemons, which go on counting until their programs have been
// replaced. Nothing is known of their layout. For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_OLD_TABLES_H_
#define FLOWTIER_OFFLOAD_BPF_OLD_TABLES_H_

#include <cstdint>
#include <memory>

#include "absl/container/flat_hash_map.h"
#include "offload/bpf/grace_periods.h"
#include "offload/bpf/map_reference.h"
#include "offload/tier.h"

namespace flowtier {

class OldTables {
 public:
  struct Table {
    // The packets and bytes that lie side by side there. Zero if the table is gone.
    Counts Read(uint64_t offset) const;
    uint32_t ReadWord(uint64_t offset) const;

    Mapping memory;
    size_t bytes = 0;
    MapReference reference;
  };

  // It must outlive its entries.
  explicit OldTables(GracePeriods& grace) : grace_(grace) {}

  // Keeps a table from being freed with its programs, by tying it to `program`, which is to replace
  // those.
  std::shared_ptr<const Table> Hold(uint32_t map_id, int program);

  // For a note whose table is held, an entry that only drains. One whose table is gone has nothing
  // to count.
  std::unique_ptr<Tier::Entry> Open(FlowNote note);

  // Call it once no device has the old programs. Their tables are freed as the entries go.
  void Replaced() {
    tables_.clear();
    replaced_ = grace_.Request();
  }
  bool Settled() const { return replaced_ != 0 && grace_.Passed(replaced_); }

 private:
  class Entry;

  GracePeriods& grace_;
  absl::flat_hash_map<uint32_t, std::shared_ptr<Table>> tables_;  // By map id.
  GracePeriods::Ticket replaced_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_OLD_TABLES_H_
