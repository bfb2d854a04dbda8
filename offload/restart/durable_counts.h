// DurableCounts: counts in a mapped file, which a kill leaves consistent with all others.
//
// Counting a packet takes two steps: add it to some totals, and note that its source has been read
// that far. A kill between them would count it twice or not at all. So all changes belong to an
// epoch, which one store commits, and the next daemon undoes those of an epoch that was left open.

#ifndef FLOWTIER_OFFLOAD_RESTART_DURABLE_COUNTS_H_
#define FLOWTIER_OFFLOAD_RESTART_DURABLE_COUNTS_H_

#include <cstdint>

#include "datapath/base/mapped_file.h"
#include "datapath/model/types.h"

namespace flowtier {

// As the file of totals keeps them.
struct Epochs {
  const uint64_t* committed;
  uint64_t lineage;  // Differs when the epochs have started again, or the kernel has.
};

class DurableCounts {
 public:
  Counts Get() const { return now_; }

  void Set(Counts counts, uint64_t epoch) {
    if (epoch_ != epoch) {
      before_ = now_;
      OrderStores();
      epoch_ = epoch;
      OrderStores();
    }
    now_ = counts;
  }

  void UndoAfter(uint64_t committed) {
    if (epoch_ <= committed) return;
    now_ = before_;
    OrderStores();
    epoch_ = committed;
  }

 private:
  uint64_t epoch_ = 0;
  Counts before_;
  Counts now_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_RESTART_DURABLE_COUNTS_H_
