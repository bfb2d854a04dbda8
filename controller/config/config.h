// Config: all that has been written to the switch. It is a copy-on-write value, so a copy is a
// cheap snapshot for a reader, or a scratch version for a Transaction.

#ifndef FLOWTIER_CONTROLLER_CONFIG_CONFIG_H_
#define FLOWTIER_CONTROLLER_CONFIG_CONFIG_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "datapath/translate/pipeline.h"
#include "offload/port_state.h"

namespace flowtier {

inline constexpr char kDefaultBridge[] = "default";
inline constexpr size_t kMaxRules = 1 << 23;  // In all bridges together.

inline constexpr size_t kMaxMeters = 2048;
// A write may replace them all, and each port may have two of its own.
static_assert(2 * kMaxMeters + size_t{2} * FT_MAX_PORTS < FT_MAX_METERS);
inline constexpr size_t kMaxMirrors = 64;  // For both, in each bridge.
inline constexpr size_t kMaxExports = 64;
inline constexpr size_t kMaxResources = 1 << 18;
inline constexpr uint32_t kMaxMacTable = 1 << 20;

using Labels = std::map<std::string, std::string>;

struct BridgeSpec {
  std::string name;
  Labels labels;
  uint32_t mac_ageing_seconds = 0;  // For both, zero means the default.
  uint32_t mac_table_size = 0;
  TableMiss table_miss = TableMiss::kDrop;
  bool report_invalid_ttl = false;
  std::optional<GeneveOption> geneve_option;
  Snooping snooping = Snooping::kOff;

  absl::Duration MacAgeing() const {
    return absl::Seconds(mac_ageing_seconds != 0 ? mac_ageing_seconds : 300);
  }
  size_t MacCapacity() const { return mac_table_size != 0 ? mac_table_size : 8192; }

  friend bool operator==(const BridgeSpec&, const BridgeSpec&) = default;
};

using ResourceId = std::pair<ResourceKind, uint32_t>;

// Visits the groups and meters that some actions need. A controller action does without its meter.
void ForEachResourceNamed(const Actions& actions, absl::FunctionRef<void(ResourceId)> visit);

struct OwnedRules {
  std::string owner;  // Any others whose names have the same hash are here too.
  CowHashMap<const Rule*> rules;
};

struct BridgeConfig {
  BridgeSpec spec;
  std::string owner;
  Tables tables;
  Cow<absl::flat_hash_map<PortNumber, size_t>> mentions;  // How often rules name each number.
  Cow<absl::flat_hash_map<ResourceId, size_t>> uses;      // And each group or meter.
  Cow<absl::flat_hash_map<uint8_t, size_t>> taught;       // And each table to learn into.
  Cow<LearnedCounts> learned;
  CowHashMap<Cow<OwnedRules>> by_owner;

  // There must be none with its key.
  void AddRule(const RulePtr& rule);
  // The caller must hold it.
  void RemoveRule(const Rule& rule);

  size_t CountRules() const;
  RulePtr FindRule(const RuleSpec& key) const;
  // In no particular order. With no owner, everyone's.
  std::vector<RulePtr> SelectRules(const RuleFilter& filter, const std::string& owner = "") const;
  // How many it may have to look at for that.
  size_t CostToSelect(const RuleFilter& filter, const std::string& owner) const;
  // Whether some rule that may match the port's packets has the action `host`.
  bool SendsToHost(PortNumber port) const;
};

struct PortSpec {
  std::string name;
  std::string bridge;
  std::optional<PortNumber> number;
  Labels labels;
  PortOptions options;
  std::string peer;  // A patch port's.
  PortVlans vlans;
  std::optional<BfdSpec> bfd;
  Policing policing;
  bool multicast_router = false;

  // Takes over what it has of its bridge's settings.
  void Join(const BridgeSpec& of_bridge) {
    if (options.kind == PortKind::kTunnel && options.tunnel.type == TunnelType::kGeneve)
      options.tunnel.option = of_bridge.geneve_option;
  }

  friend bool operator==(const PortSpec&, const PortSpec&) = default;
};

struct PortConfig {
  PortSpec spec;
  std::string owner;
  PortNumber number;
  PortId id;

  friend bool operator==(const PortConfig&, const PortConfig&) = default;
};

struct PortFilter {
  std::string bridge;
  Labels labels;

  bool Selects(const PortSpec& port) const;
};

struct ResourceKey {
  ResourceKind kind;
  std::string bridge;  // Empty for a zone.
  uint32_t id;

  static ResourceKey Of(const std::string& bridge, const ResourceSpec& spec);
  std::string Name() const;      // For messages.
  absl::Status Missing() const;  // For a group or meter that is named, and does not exist.

  friend auto operator<=>(const ResourceKey&, const ResourceKey&) = default;
};

// Immutable: a changed one is a new object.
struct Resource {
  ResourceKey key;
  ResourceSpec spec;
  std::string owner;
};

using ResourcePtr = std::shared_ptr<const Resource>;

struct Config {
  Config();

  size_t CountRules() const;
  // Those that have anything.
  absl::flat_hash_set<std::string> Owners() const;
  const BridgeConfig* FindBridge(const std::string& name) const;
  const PortConfig* FindPort(const std::string& name) const;
  std::optional<PortNumber> NumberOf(const std::string& bridge, absl::string_view port) const;

  bool HasRule(const std::string& bridge, const RulePtr& rule) const;  // This very one.
  ResourcePtr FindResource(const ResourceKey& key) const;

  // Whether the bridge has every group and meter that the actions name.
  absl::Status CheckNamed(const std::string& bridge, const Actions& actions) const;

  // The other end of a patch port, if that names it too.
  const PortConfig* PeerOf(const PortConfig& port) const;

  // Visits the resources that `to` has, and this one lacks or has otherwise.
  void ForEachNewResource(const Config& to,
                          absl::FunctionRef<void(const ResourcePtr&)> visit) const;

  std::map<std::string, Cow<BridgeConfig>> bridges;
  Cow<std::map<ResourceKey, ResourcePtr>> resources;
  Cow<std::map<std::string, PortConfig>> ports;
  PortId last_id{};  // Ids go round, so that a packet in flight never meets its id's next owner.
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_CONFIG_H_
