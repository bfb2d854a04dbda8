// The actions of a rule, as written. Translation (translate.h) flattens them into a flow's steps.

#ifndef FLOWTIER_DATAPATH_ACTION_H_
#define FLOWTIER_DATAPATH_ACTION_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "datapath/match.h"
#include "datapath/types.h"

namespace flowtier {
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

// The values are the API's.
enum class PacketInReason : uint8_t { kAction = 1, kNoMatch, kInvalidTtl };

struct Controller {
  uint16_t id = 0;
  uint16_t max_length = UINT16_MAX;
  PacketInReason reason = PacketInReason::kAction;
  std::string userdata;
  friend bool operator==(const Controller&, const Controller&) = default;
};

struct GotoTable {
  uint8_t table;
  friend bool operator==(GotoTable, GotoTable) = default;
};

// Does nothing to a packet that lacks the field. Setting the "present" bit of kVlanTci tags an
// untagged frame, which is all that mod_vlan_vid and mod_vlan_pcp need.
struct SetField {
  FieldBits bits;
  // Whether the rule may also match packets without the field, as with the mod_* actions.
  bool if_present = false;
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

}  // namespace action

using Action = std::variant<action::Output, action::InPort, action::Flood, action::All,
                            action::Host, action::Controller, action::GotoTable, action::SetField,
                            action::DecTtl, action::PushVlan, action::PopVlan>;

// An empty list drops.
using Actions = std::vector<Action>;

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_ACTION_H_
