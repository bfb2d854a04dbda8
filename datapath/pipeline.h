// Pipeline: a snapshot of all that decides a packet's fate, which is every bridge's tables and
// ports. The controller builds one for each change; once shared with the workers it is immutable.

#ifndef FLOWTIER_DATAPATH_PIPELINE_H_
#define FLOWTIER_DATAPATH_PIPELINE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "datapath/classifier/classifier.h"
#include "datapath/flow.h"

namespace flowtier {

// Only those that have rules.
using Tables = absl::btree_map<uint8_t, Cow<Classifier>>;

// Stands for the packets from a port that match a rule.
struct RuleAtPort {
  RulePtr rule;
  PortId port;
};

class Pipeline {
 public:
  struct Bridge {
    std::string name;
    Tables tables;
    absl::btree_map<PortNumber, PortId> ports;
  };

  struct Port {
    const Bridge* bridge = nullptr;
    PortNumber number{};
    bool up = false;
    uint32_t max_frame = 0;  // The MTU and an Ethernet header. A tagged frame may be 4 longer.
    MaskRefiner refine = nullptr;  // For the flows that come in by it.
  };

  explicit Pipeline(uint64_t generation = 0) : generation_(generation) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  void AddBridge(const std::string& name, const Tables& tables) {
    bridges_[name] = {.name = name, .tables = tables};
  }

  void AddPort(const std::string& bridge_name, PortId id, Port port) {
    Bridge& bridge = bridges_.at(bridge_name);
    bridge.ports[port.number] = id;
    port.bridge = &bridge;
    if (ports_.size() <= Raw(id)) ports_.resize(Raw(id) + 1);
    ports_[Raw(id)] = port;
  }

  // Both are null if there is none.
  const Bridge* FindBridge(const std::string& name) const {
    const auto found = bridges_.find(name);
    return found == bridges_.end() ? nullptr : &found->second;
  }
  const Port* FindPort(PortId id) const {
    const bool exists = Raw(id) < ports_.size() && ports_[Raw(id)].bridge != nullptr;
    return exists ? &ports_[Raw(id)] : nullptr;
  }

  // Higher in each new pipeline.
  uint64_t Generation() const { return generation_; }

 private:
  uint64_t generation_;
  std::map<std::string, Bridge> bridges_;
  std::vector<Port> ports_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_PIPELINE_H_
