// The actions of a rule, as written. Translation (translate.h) flattens them into a flow's steps.

#ifndef FLOWTIER_DATAPATH_MODEL_ACTION_H_
#define FLOWTIER_DATAPATH_MODEL_ACTION_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "datapath/model/match.h"
#include "datapath/model/types.h"

namespace flowtier {
struct Action;

// An empty list drops.
using Actions = std::vector<Action>;

namespace action {

// Does nothing if the port does not exist or is the ingress port.
struct Output {
  PortNumber port;
  friend bool operator==(Output, Output) = default;
};

struct InPort {
  friend bool operator==(InPort, InPort) = default;
};

// Both send to every port of the bridge but the ingress port.
struct Flood {
  friend bool operator==(Flood, Flood) = default;
};
struct All {
  friend bool operator==(All, All) = default;
};

// Hands the packet to the host's own stack, on the device that it came in by.
struct Host {
  friend bool operator==(Host, Host) = default;
};

// The values are the API's. The last two are only for the switch's own use.
enum class PacketInReason : uint8_t { kAction = 1, kNoMatch, kInvalidTtl, kBfd, kSample };

constexpr bool IsForControllers(PacketInReason reason) { return reason < PacketInReason::kBfd; }

struct Controller {
  uint16_t id = 0;
  uint16_t max_length = UINT16_MAX;
  PacketInReason reason = PacketInReason::kAction;
  std::string userdata;
  bool pause = false;  // The actions after it do not run. They go to the controller, to be resumed.
  uint32_t meter = 0;  // Limits these packet-ins, and nothing else. Zero is none.
  friend bool operator==(const Controller&, const Controller&) = default;
};

struct GotoTable {
  uint8_t table;
  friend bool operator==(GotoTable, GotoTable) = default;
};

// Does nothing to a packet that lacks the field. Setting the "present" bit of kVlanTci tags an
// untagged frame, which is all that mod_vlan_vid and mod_vlan_pcp need.
struct SetField {
  // OpenFlow has several actions that set a field, and gives back the one that was written. The
  // values are the API's.
  enum class Spelling : uint8_t { kSetField, kLoad, kOwnAction };

  FieldBits bits;
  // Whether the rule may also match packets without the field, as with the mod_* actions.
  bool if_present = false;
  Spelling spelling = Spelling::kSetField;
  friend bool operator==(const SetField&, const SetField&) = default;
};

// Ends the action list if the TTL is 0 or 1. Does nothing to a packet that is not IP.
struct DecTtl {
  friend bool operator==(DecTtl, DecTtl) = default;
};

// The new tag has VLAN 0 and priority 0. A frame that has two tags already loses the inner one.
struct PushVlan {
  uint16_t tpid;
  friend bool operator==(PushVlan, PushVlan) = default;
};

// Does nothing to an untagged frame.
struct PopVlan {
  friend bool operator==(PopVlan, PopVlan) = default;
};

// Searches a table, runs the actions that it finds, and goes on.
struct Resubmit {
  std::optional<PortNumber> in_port;  // For the search alone.
  std::optional<uint8_t> table;       // Unset means this rule's.
  friend bool operator==(Resubmit, Resubmit) = default;
};

struct Move {
  Slice from;
  Slice to;
  friend bool operator==(Move, Move) = default;
};

// Sends to the port whose number is in some bits of a field.
struct OutputField {
  Slice from;
  friend bool operator==(OutputField, OutputField) = default;
};

// Runs actions on a copy of the packet and its registers.
struct Clone {
  Actions actions;
  bool operator==(const Clone& other) const;
};

// Makes its rule a clause. A packet that matches one for each of the `clauses`, all at one
// priority, is looked up with conj_id set to `id`.
struct Conjunction {
  uint32_t id;
  uint8_t clause;  // From 1.
  uint8_t clauses;
  friend bool operator==(Conjunction, Conjunction) = default;
};

// A learning switch.
struct Normal {
  friend bool operator==(Normal, Normal) = default;
};

struct Group {
  uint32_t id;
  friend bool operator==(Group, Group) = default;
};

// Drops the packets beyond the meter's rate.
struct Meter {
  uint32_t id;
  friend bool operator==(Meter, Meter) = default;
};

// The binding that a new connection gets. With no side it gets none, and only those that have one
// are translated.
struct Nat {
  enum class Side : uint8_t { kNone, kSource, kDestination };  // The values are the API's.

  Side side = Side::kNone;
  bool ipv6 = false;
  bool random = false;  // It does not try the packet's own port first.
  // Open vSwitch's flags for what every binding does here anyway. They are only kept and printed.
  bool persistent = false;
  bool hash = false;
  FieldValue first_address = 0;  // Zero keeps the packet's.
  FieldValue last_address = 0;
  uint16_t first_port = 0;  // Zero keeps the packet's, if it can.
  uint16_t last_port = 0;

  friend bool operator==(const Nat&, const Nat&) = default;
};

// Looks the packet's connection up. A copy of the packet goes on in `table`, with the ct_* fields.
struct Ct {
  bool commit = false;
  bool force = false;  // A reply replaces its connection with one that it begins.
  std::optional<uint8_t> table;
  uint16_t zone = 0;
  std::optional<Slice> zone_field;  // In place of `zone`.
  Boxed<Nat> nat;
  Actions exec;  // They set ct_mark and ct_label.
  bool operator==(const Ct& other) const;
};

struct CtClear {
  friend bool operator==(CtClear, CtClear) = default;
};

// Adds a rule that is made from the packet.
struct Learn {
  struct Part {
    enum class Kind : uint8_t { kMatch = 1, kLoad, kOutput };  // The values are the API's.

    Kind kind;
    Slice to;                   // In the new rule. Not for kOutput.
    std::optional<Slice> from;  // In this packet.
    FieldValue value = 0;       // Without `from`.

    friend bool operator==(const Part&, const Part&) = default;
  };

  uint8_t table = 1;
  uint16_t priority = 32768;
  uint16_t idle_timeout = 0;
  uint16_t hard_timeout = 0;
  uint64_t cookie = 0;
  uint32_t limit = 0;           // On the learned rules with this table and cookie. Zero is none.
  bool delete_learned = false;  // Those go with the last rule that learns them.
  std::optional<Slice> result;  // One bit, which is set if the rule is there afterwards.
  std::vector<Part> parts;

  friend bool operator==(const Learn&, const Learn&) = default;
};

// Both work on a stack of values, which lasts as long as the registers. An empty one pops nothing.
struct Push {
  Slice from;
  friend bool operator==(Push, Push) = default;
};
struct Pop {
  Slice to;
  friend bool operator==(Pop, Pop) = default;
};

// Does nothing.
struct Note {
  std::string bytes;
  friend bool operator==(const Note&, const Note&) = default;
};

// Sets one bit to whether the frame came in longer than this, not counting an outer VLAN tag.
struct CheckLength {
  uint16_t length;
  Slice result;
  friend bool operator==(CheckLength, CheckLength) = default;
};

// The egress queue of later outputs. Queue 0 is the default, to which PopQueue returns.
struct SetQueue {
  uint32_t id;
  friend bool operator==(SetQueue, SetQueue) = default;
};
struct PopQueue {
  friend bool operator==(PopQueue, PopQueue) = default;
};

// Chooses the first of some ports that is live, or kNoPort.
struct Bundle {
  static constexpr uint16_t kHashFields = 7;  // How many choices there are.

  std::vector<PortNumber> members;
  std::optional<Slice> to;  // Gets the port's number. Without this, it sends to the port.
  // What Open vSwitch would hash for another algorithm. They are only kept and printed.
  uint16_t hash_fields = 0;
  uint16_t hash_basis = 0;
  friend bool operator==(const Bundle&, const Bundle&) = default;
};

// These change the packet's action set, which runs when no other action is left.
struct WriteActions {
  Actions actions;
  bool operator==(const WriteActions& other) const;
};
struct ClearActions {
  friend bool operator==(ClearActions, ClearActions) = default;
};

// Reports some of the packets to an IPFIX export of the bridge.
struct Sample {
  uint16_t probability;  // Out of 65535.
  uint32_t export_id = 0;
  uint32_t observation_domain = 0;
  uint32_t observation_point = 0;
  friend bool operator==(Sample, Sample) = default;
};

}  // namespace action

struct Action
    : std::variant<action::Output, action::InPort, action::Flood, action::All, action::Host,
                   action::Controller, action::GotoTable, action::SetField, action::DecTtl,
                   action::PushVlan, action::PopVlan, action::Resubmit, action::Move,
                   action::OutputField, action::Clone, action::Conjunction, action::Normal,
                   action::Group, action::Meter, action::Ct, action::CtClear, action::Learn,
                   action::Push, action::Pop, action::Note, action::CheckLength, action::SetQueue,
                   action::PopQueue, action::Bundle, action::WriteActions, action::ClearActions,
                   action::Sample> {
  using variant::variant;
};

inline bool action::Clone::operator==(const Clone& other) const = default;
inline bool action::Ct::operator==(const Ct& other) const = default;
inline bool action::WriteActions::operator==(const WriteActions& other) const = default;

// Visits the actions of one kind, also within other actions' lists.
template <typename Kind, typename Visit>
void ForEachAction(const Actions& actions, const Visit& visit) {
  for (const Action& step : actions) {
    if (const auto* found = std::get_if<Kind>(&step)) visit(*found);
    if (const auto* clone = std::get_if<action::Clone>(&step))
      ForEachAction<Kind>(clone->actions, visit);
    if (const auto* write = std::get_if<action::WriteActions>(&step))
      ForEachAction<Kind>(write->actions, visit);
  }
}

// Checks what was left of a rule's or bucket's actions in `table` when a packet was paused. The
// client may have changed both the packet and the actions, so nothing is assumed of the packet.
absl::Status ValidatePausedActions(const Actions& actions, uint8_t table,
                                   size_t* bad_action = nullptr);

// Checks a value of ct_state that a Ct is supposed to give. kCtTracked is implied.
absl::Status ValidateCtState(uint32_t state);

// What sending to a port number means. OpenFlow 1.0 keeps some numbers for actions.
inline Action OutputTo(PortNumber port) {
  switch (Raw(port)) {
    case 0xfff8:
      return action::InPort{};
    case 0xfffa:
      return action::Normal{};
    case 0xfffb:
      return action::Flood{};
    case 0xfffc:
      return action::All{};
    case 0xfffd:
      return action::Controller{};
    default:
      return action::Output{port};
  }
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_ACTION_H_
