// Config: all that has been written to the switch. It is a copy-on-write value, so a copy is a
// cheap snapshot for a reader, or a scratch version for a Transaction.

#ifndef FLOWTIER_CONTROLLER_CONFIG_H_
#define FLOWTIER_CONTROLLER_CONFIG_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "datapath/pipeline.h"
#include "offload/port_state.h"

namespace flowtier {

inline constexpr char kDefaultBridge[] = "default";
inline constexpr size_t kMaxRules = 1 << 23;  // In all bridges together.

using Labels = std::map<std::string, std::string>;

struct BridgeSpec {
  std::string name;
  Labels labels;

  friend bool operator==(const BridgeSpec&, const BridgeSpec&) = default;
};

struct BridgeConfig {
  BridgeSpec spec;
  std::string owner;
  Tables tables;
  Cow<absl::flat_hash_map<PortNumber, size_t>> mentions;  // How often rules name each number.

  // There must be none with its key.
  void AddRule(const RulePtr& rule);
  // The caller must hold it.
  void RemoveRule(const Rule& rule);

  size_t CountRules() const;
  RulePtr FindRule(const RuleSpec& key) const;
  // In no particular order.
  std::vector<RulePtr> SelectRules(const RuleFilter& filter) const;
  // Whether some rule that may match the port's packets has the action `host`.
  bool SendsToHost(PortNumber port) const;
};

struct PortSpec {
  std::string name;
  std::string bridge;
  std::optional<PortNumber> number;
  Labels labels;
  PortOptions options;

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

struct Config {
  Config();

  size_t CountRules() const;
  const BridgeConfig* FindBridge(const std::string& name) const;
  const PortConfig* FindPort(const std::string& name) const;
  std::optional<PortNumber> NumberOf(const std::string& bridge, absl::string_view port) const;

  std::map<std::string, Cow<BridgeConfig>> bridges;
  Cow<std::map<std::string, PortConfig>> ports;
  PortId last_id{};  // Ids go round, so that a packet in flight never meets its id's next owner.
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_H_
