// The requests that change a bridge's rules, groups and meters, and the one that sends a packet.
// All of them may be in a bundle.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_MODS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_MODS_H_

#include <memory>
#include <optional>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "controller/frontend/openflow/codec/match.h"
#include "datapath/model/resource.h"
#include "datapath/model/rule.h"

namespace flowtier::openflow {

// A RuleFilter that can also ask for a group, or for a port that stands for an action.
struct Selector {
  // From the values in a message.
  void SetTable(uint8_t table);
  void SetOutputs(std::optional<PortNumber> port, uint32_t group);
  absl::Status SetMatch(const absl::StatusOr<MatchEntries>& entries);

  RuleFilter filter;
  std::optional<PortNumber> out_port;
  std::optional<uint32_t> out_group;

  // Of a rule that the filter selects.
  bool Keeps(const RuleSpec& rule) const;
};

// The rule is valid, and has only its spec.
struct AddFlow {
  std::shared_ptr<Rule> rule;
};

struct ModifyFlows {
  Selector selector;
  RuleSpec rule;  // Only its actions count, unless it is added for want of any to modify.
  bool sets_cookie;
  bool may_add;
};

struct DeleteFlows {
  Selector selector;
};

struct GroupMod {
  enum class Command : uint16_t {
    kAdd,
    kModify,
    kDelete,
    kInsertBuckets,
    kRemoveBuckets = 5,
    kAddOrModify = 0x8000
  };
  static constexpr uint32_t kFirstBucket = 0xfffffffd;
  static constexpr uint32_t kLastBucket = 0xfffffffe;
  static constexpr uint32_t kAllBuckets = 0xffffffff;

  Command command;
  GroupSpec group;  // Its id may be kAllGroups.
  uint32_t bucket = kAllBuckets;
};

struct MeterMod {
  enum class Command : uint8_t { kAdd, kModify, kDelete };

  Command command;
  MeterSpec meter;  // Its id may be kAllMeters.
};

struct PacketOut {
  std::string frame;
  PortNumber in_port;
  MetadataKey metadata;
  Actions actions;
};

// It is small, since a bundle may have millions.
using Mod = std::variant<AddFlow, Boxed<ModifyFlows>, Boxed<DeleteFlows>, GroupMod, MeterMod,
                         Boxed<PacketOut>>;

bool IsMod(Type type);

// With `has_table`, a flow mod of OpenFlow 1.0 has its table in the high byte of its command.
absl::StatusOr<Mod> ReadMod(const Message& message, bool has_table);

// Those of a request for rules' statistics.
absl::StatusOr<Selector> ReadSelector(Reader& in, Version version, bool nicira);

// Checks actions, with OpenFlow's code for the fault.
absl::Status CheckActions(const Actions& actions, const Match& match, uint8_t table);

// Takes the ingress port and the metadata out of a packet's fields.
void TakePipelineFields(absl::Span<const FieldBits> terms, PacketOut& packet);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_MODS_H_
