// MaskPool: the masks that flows use, at most FT_MAX_MASKS for each ingress port or stage.
//
// A cache pays one lookup for each mask, so a little crafted traffic could slow everything down.
// Every cache gets its masks from here, which bounds them all at once, and keeps one port's
// traffic from costing another's anything. A flow may always match on more bits than it needs, so
// when masks run short it gets a narrower one that it can share. Thread-safe.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_MASK_POOL_H_
#define FLOWTIER_DATAPATH_TRANSLATE_MASK_POOL_H_

#include <memory>
#include <vector>

#include "datapath/base/mutex.h"
#include "datapath/model/key.h"
#include "datapath/model/types.h"

namespace flowtier {

struct Stage;

// Those of one port, or of one stage after the first.
class MaskSet {
 public:
  // A mask that covers `needed`. It counts until its last holder lets go.
  std::shared_ptr<const FlowKey> Fit(const FlowKey& needed) {
    return Choose(needed, /*keep=*/true);
  }

  // What Fit would give, without counting it.
  std::shared_ptr<const FlowKey> Preview(const FlowKey& needed) {
    return Choose(needed, /*keep=*/false);
  }

  // Just this mask, or null if that would leave traffic too few of its own.
  std::shared_ptr<const FlowKey> Spare(const FlowKey& mask);

  // False if Spare would refuse every mask that has the same of these `bits`.
  bool CouldSpare(const FlowKey& mask, const FlowKey& bits);

  // Just this mask, or null if there is no room for it.
  std::shared_ptr<const FlowKey> Restore(const FlowKey& mask);

  std::vector<std::shared_ptr<const FlowKey>> InUse();

 private:
  std::shared_ptr<const FlowKey> Choose(const FlowKey& needed, bool keep);
  std::shared_ptr<const FlowKey> Exactly(const FlowKey& mask, size_t most_others);

  Mutex mutex_;
  std::vector<std::weak_ptr<const FlowKey>> masks_ ABSL_GUARDED_BY(mutex_);
};

class MaskPool {
 public:
  MaskSet& Of(PortId port, const Stage* stage = nullptr);

 private:
  std::vector<MaskSet> ports_{FT_MAX_PORTS};
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_MASK_POOL_H_
