// PendingRules: the rules that `learn` has made, until the controller has stored them with the
// rest.
//
// That takes milliseconds, and the answer to the packet that taught one may come sooner. So every
// lookup also looks here while there are any. Thread-safe.

#ifndef FLOWTIER_DATAPATH_STATE_PENDING_RULES_H_
#define FLOWTIER_DATAPATH_STATE_PENDING_RULES_H_

#include <atomic>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "datapath/base/mutex.h"
#include "datapath/base/posix.h"
#include "datapath/classifier/classifier.h"

namespace flowtier {

struct PendingRule {
  std::string bridge;
  RulePtr rule;
  RulePtr parent;  // Null if a packet-out taught it.
};

class PendingRules {
 public:
  bool Any() const { return any_.load(std::memory_order_acquire); }

  // As a Classifier's.
  RulePtr Lookup(const std::string& bridge, uint8_t table, const FlowKey& key,
                 const MetadataKey& metadata, FlowKey& consulted, Classifier::Reads& reads);
  RulePtr Find(const std::string& bridge, const RuleSpec& key);

  // Replaces any with its key. It fails if too many are waiting, or else `room` with its table and
  // cookie.
  bool Add(PendingRule pending, size_t room);

  // Readable while there is something to take.
  int Fd() const { return doorbell_.Fd(); }

  // They stay in force until they are forgotten.
  std::vector<PendingRule> Take();
  void Forget(const std::vector<PendingRule>& pending_rules);

 private:
  struct Table {
    Classifier rules;
    absl::flat_hash_map<uint64_t, size_t> by_cookie;
  };

  static void Erase(Table& table, const Rule& rule);

  std::atomic<bool> any_ = false;
  Mutex mutex_;
  std::map<std::pair<std::string, uint8_t>, Table> tables_ ABSL_GUARDED_BY(mutex_);
  std::vector<PendingRule> waiting_ ABSL_GUARDED_BY(mutex_);
  Doorbell doorbell_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_STATE_PENDING_RULES_H_
