// What the switch tells about itself: plain values that stay valid without its lock.

#ifndef FLOWTIER_CONTROLLER_SWITCH_VIEWS_H_
#define FLOWTIER_CONTROLLER_SWITCH_VIEWS_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "controller/bfd/session.h"
#include "controller/config/config.h"
#include "controller/config/transaction.h"
#include "controller/export/talkers.h"
#include "controller/placement/placer.h"
#include "controller/whole/whole_tables.h"
#include "datapath/afxdp/worker.h"
#include "datapath/state/mac_table.h"
#include "datapath/state/multicast_table.h"
#include "datapath/translate/counters.h"
#include "datapath/translate/translate.h"

namespace flowtier {

struct BridgeView {
  BridgeSpec spec;
  std::string owner;
  size_t ports = 0;
  size_t rules = 0;
};

struct PortView {
  bool HasLostDevice() const {
    return state.ifindex == 0 && config.spec.options.kind != PortKind::kPatch;
  }

  // Administratively. A port without a device of its own always is.
  bool IsEnabled() const {
    const PortKind kind = config.spec.options.kind;
    return state.enabled || kind == PortKind::kPatch || kind == PortKind::kTunnel;
  }

  PortConfig config;
  PortState state;
  PortStatistics counts;
  std::optional<BfdStatus> bfd;
};

struct WriteResult {
  uint64_t revision = 0;
  WriteCounts counts;
  std::vector<PortView> ports;
};

struct RuleView {
  std::string bridge;
  RulePtr rule;
  bool replaces = false;  // In an event: another rule had its key.
};

struct ExportStatus {
  uint64_t samples = 0;
  uint64_t lost = 0;
  std::string error;
};

struct ResourceView {
  ResourcePtr resource;
  std::vector<Counts> buckets;
  uint64_t passed = 0;
  uint64_t dropped = 0;
  uint64_t connections = 0;
  Counts mirrored;
  ExportStatus exported;
};

struct MembershipView {
  std::string bridge;
  uint16_t vlan;
  std::string group;
  std::string port;

  friend auto operator<=>(const MembershipView&, const MembershipView&) = default;
};

struct FdbEntryView {
  std::string bridge;
  uint16_t vlan;
  uint64_t mac;
  std::string port;
  absl::Duration idle;
};

struct FlowView {
  std::string bridge;
  std::string in_port;
  Match match;
  Actions actions;
  std::optional<DropReason> drop_reason;
  TierKind tier;
  std::vector<Refusal> refusals;
  Counts counts;
  absl::Duration idle;
  double packets_per_second = 0;
  bool ahead = false;
  uint32_t stage = 0;
  uint32_t next_stage = 0;
  std::optional<uint32_t> bucket;
};

struct Explanation {
  std::vector<TableVisit> tables;
  std::vector<FlowView> earlier_flows;
  FlowView flow;  // The last stage's.
  bool cached = false;
  bool whole_table = false;
};

struct TierView {
  TierKind kind;
  std::string unavailable;  // Empty if it is available.
  TierTraffic traffic;
  uint64_t packets = 0;
  uint64_t capacity = 0;  // Zero if no limit is known.
};

struct StatusView {
  uint64_t revision = 0;
  std::map<std::string, uint64_t> owner_revisions;
  std::vector<TierView> tiers;
  DropCounts drops;
  std::vector<WorkerStats> workers;
  size_t bridges = 0;
  size_t ports = 0;
  size_t rules = 0;
  absl::Duration uptime;
  uint64_t misses_to_host = 0;
  uint64_t revalidations = 0;
  uint64_t placement_rounds = 0;
  absl::Duration placement_round;  // The last one.
  size_t connections = 0;
  size_t max_connections = 0;
  std::vector<LargeTableView> large_tables;
};

struct Event {
  // The values are the API's.
  enum class Type : uint8_t { kPut = 1, kDeleted, kIdleTimeout, kHardTimeout };

  Type type;
  // The large ones are boxed, since most events are about rules.
  std::variant<RuleView, std::shared_ptr<const BridgeView>, std::shared_ptr<const PortView>,
               std::shared_ptr<const FlowView>, std::shared_ptr<const ResourceView>>
      subject;
};

// Without its traffic and packets.
TierView ViewTier(TierKind kind, const TierList& tiers, const PortStates& ports);

BridgeView ViewBridge(const Config& config, const BridgeConfig& bridge);

// By bridge, table and falling priority. With no owner, everyone's; with no bridge, all.
std::vector<RuleView> ViewRules(const Config& config, const std::optional<std::string>& bridge,
                                const RuleFilter& filter, const std::string& owner);

// For both, an empty bridge means all.
std::vector<FdbEntryView> ListFdb(MacTable& macs, const Config& config, const std::string& bridge,
                                  absl::Time now);

std::vector<MembershipView> ListMemberships(MulticastTable& table, const Config& config,
                                            const std::string& bridge);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_VIEWS_H_
