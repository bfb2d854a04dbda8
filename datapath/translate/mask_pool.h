// MaskPool: the masks that flows use, at most FT_MAX_MASKS for each ingress port.
//
// A cache pays one lookup for each mask, so a little crafted traffic could slow everything down.
// Every cache gets its masks from here, which bounds them all at once, and keeps one port's
// traffic from costing another's anything. A flow may always match on more bits than it needs, so
// when masks run short it gets a narrower one that it can share. Thread-safe.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_MASK_POOL_H_
#define FLOWTIER_DATAPATH_TRANSLATE_MASK_POOL_H_

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "datapath/base/mutex.h"
#include "datapath/model/key.h"
#include "datapath/model/types.h"

namespace flowtier {

class MaskPool {
 public:
  // A mask that covers `needed`. It counts against the port until its last holder lets go.
  std::shared_ptr<const FlowKey> Fit(PortId port, const FlowKey& needed);

  // What Fit would give, without counting it.
  std::shared_ptr<const FlowKey> Preview(PortId port, const FlowKey& needed);

  // Just this mask, or null if that would leave the port's traffic too few of its own.
  std::shared_ptr<const FlowKey> Spare(PortId port, const FlowKey& mask);

  // Just this mask, or null if there is no room for it.
  std::shared_ptr<const FlowKey> Restore(PortId port, const FlowKey& mask);

  std::vector<std::shared_ptr<const FlowKey>> InUse(PortId port);

 private:
  std::shared_ptr<const FlowKey> Choose(PortId port, const FlowKey& needed, bool keep);
  std::shared_ptr<const FlowKey> Exactly(PortId port, const FlowKey& mask, size_t most_others);

  Mutex mutex_;
  absl::flat_hash_map<PortId, std::vector<std::weak_ptr<const FlowKey>>> masks_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_MASK_POOL_H_
