// Pipeline: a snapshot of all that decides a packet's fate, which is every bridge's tables and
// ports. The controller builds one for each change; once shared with the workers it is immutable.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_PIPELINE_H_
#define FLOWTIER_DATAPATH_TRANSLATE_PIPELINE_H_

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "datapath/base/mapped_file.h"
#include "datapath/classifier/classifier.h"
#include "datapath/translate/flow.h"
#include "datapath/translate/group.h"

namespace flowtier {

// Only those that have rules.
using Tables = absl::btree_map<uint8_t, Cow<Classifier>>;

// How many learned rules there are, by table and cookie.
using LearnedCounts = absl::flat_hash_map<std::pair<uint8_t, uint64_t>, size_t>;

// A bridge's, by id.
struct BridgeResources {
  absl::flat_hash_map<uint32_t, std::shared_ptr<const Group>> groups;
  absl::flat_hash_map<uint32_t, uint16_t> meter_slots;
  std::map<uint32_t, std::pair<MirrorSpec, std::shared_ptr<SharedCounts>>> mirrors;
  std::map<uint32_t, ExportSpec> exports;
};

// A MirrorSpec, with those of its ports that exist.
struct Mirror {
  uint32_t id;
  bool all;
  absl::flat_hash_set<PortId> ingress;
  absl::flat_hash_set<PortId> egress;
  std::vector<uint16_t> vlans;
  PortId output;  // Zero with an output VLAN.
  uint16_t output_vlan;
  std::shared_ptr<SharedCounts> counts;

  friend bool operator==(const Mirror&, const Mirror&) = default;
};

// The slots of a port's meters.
using Policers = absl::InlinedVector<uint16_t, 2>;

struct State;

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
    Cow<LearnedCounts> learned;
    Boxed<BridgeResources> resources;
    size_t mac_capacity = 8192;
    TableMiss table_miss = TableMiss::kDrop;
    bool report_invalid_ttl = false;
    Snooping snooping = Snooping::kOff;
    std::vector<Mirror> mirrors;

    // Whether the two make the same of the same rules and ports.
    bool ActsAs(const Bridge& other) const {
      return table_miss == other.table_miss && report_invalid_ttl == other.report_invalid_ttl &&
             snooping == other.snooping && mirrors == other.mirrors;
    }
    bool IsMirrorOutput(PortId port) const {
      return port != PortId{} && std::ranges::count(mirrors, port, &Mirror::output) != 0;
    }

    // The pipeline fills these in.
    uint64_t id = 0;  // The same for its name in every run.
    absl::btree_map<PortNumber, PortId> ports;
    bool has_tunnel = false;
  };

  struct Port {
    const Bridge* bridge = nullptr;
    PortNumber number{};
    bool up = false;
    uint32_t max_frame = 0;  // The MTU and an Ethernet header. A tagged frame may be 4 longer.
    MaskRefiner refine = nullptr;  // For the flows that come in by it.
    bool flower_first = false;     // Its fastest tier is one that has no stages.
    bool patch = false;
    PortId peer{};  // A patch port's, while it has one.
    PortVlans vlans;
    int ifindex = 0;
    std::optional<TunnelSpec> tunnel;
    UnderlayRole role;
    bool container = false;  // It may send no tunnel's outer packets at all.
    bool bfd = false;
    bool bfd_down = false;
    bool multicast_router = false;
    Policers policers;

    // Whether failover may choose it.
    bool IsLive() const { return up && !bfd_down; }
  };

  // Only one without bridges can do without a state.
  explicit Pipeline(uint64_t generation = 0, State* state = nullptr,
                    std::span<ft_meter> meters = {})
      : generation_(generation), state_(state), meters_(meters) {}
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;

  void AddBridge(Bridge bridge) {
    bridge.id = StableHash(bridge.name);
    Bridge& place = bridges_[bridge.name];
    place = std::move(bridge);
  }

  void AddPort(const std::string& bridge_name, PortId id, Port port) {
    Bridge& bridge = bridges_.at(bridge_name);
    bridge.ports[port.number] = id;
    port.bridge = &bridge;
    if (port.tunnel) {
      tunnels_.insert(port.tunnel->Identify());
      tunnel_kinds_.insert(port.tunnel->DeviceKind());
      bridge.has_tunnel = true;
    } else if (port.ifindex != 0) {
      by_ifindex_[port.ifindex] = id;
    }
    if (ports_.size() <= Raw(id)) ports_.resize(Raw(id) + 1);
    ports_[Raw(id)] = std::move(port);
  }

  // A table, of any bridge, that some rule learns into.
  void AddTaughtTable(uint8_t table) { taught_tables_ |= Basis::TableBit(table); }
  bool MayBeTaught(const Basis& basis) const { return (basis.tables & taught_tables_) != 0; }

  // Both are null if there is none.
  const Bridge* FindBridge(const std::string& name) const {
    const auto found = bridges_.find(name);
    return found == bridges_.end() ? nullptr : &found->second;
  }
  const Port* FindPort(PortId id) const {
    const bool exists = Raw(id) < ports_.size() && ports_[Raw(id)].bridge != nullptr;
    return exists ? &ports_[Raw(id)] : nullptr;
  }

  const std::map<std::string, Bridge>& Bridges() const { return bridges_; }

  // Zero if the device is no port's.
  PortId PortOf(int ifindex) const {
    const auto found = by_ifindex_.find(ifindex);
    return found == by_ifindex_.end() ? PortId{} : found->second;
  }
  bool HasTunnel(const TunnelSpec::Identity& identity) const { return tunnels_.contains(identity); }
  // Each TunnelSpec::DeviceKind that is in use.
  const std::set<uint32_t>& TunnelKinds() const { return tunnel_kinds_; }

  // What packets change is the same in every pipeline.
  State& GetState() const { return *state_; }
  ft_meter& Meter(uint16_t slot) const { return meters_[slot]; }

  // Higher in each new pipeline.
  uint64_t Generation() const { return generation_; }

 private:
  uint64_t generation_;
  State* state_;
  std::span<ft_meter> meters_;
  std::map<std::string, Bridge> bridges_;
  std::vector<Port> ports_;
  absl::flat_hash_map<int, PortId> by_ifindex_;
  absl::flat_hash_set<TunnelSpec::Identity> tunnels_;
  std::set<uint32_t> tunnel_kinds_;
  uint64_t taught_tables_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_PIPELINE_H_
