// Plan: what Open vSwitch's database asks for, in the switch's terms. It follows from the rows
// alone.
//
// A setting that is not supported is named in `unsupported`, and the rest works without it. If that
// could let traffic go where it should not, the port is refused instead.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "controller/frontend/openflow/server.h"
#include "controller/frontend/ovsdb/replica.h"

namespace flowtier::ovsdb {

inline constexpr const char* kInterfaceTypes[] = {"afxdp", "geneve", "gre",  "internal",
                                                  "patch", "system", "vxlan"};

// What the switch tells in a row's `error` or `status`, and once in the log.
struct Remarks {
  void DoWithout(absl::string_view setting, absl::string_view why) {
    unsupported.push_back(absl::StrCat(setting, " (", why, ")"));
  }

  std::string error;  // Why it is refused as a whole. Empty if it is not.
  std::vector<std::string> unsupported;
};

struct PortPlan {
  // Its own name, and those of a bond's members.
  std::vector<std::string> Names() const;

  std::string uuid;      // Of its Port.
  PortSpec spec;         // Its number is the one that is requested, if any.
  StringMap interfaces;  // Their uuids, by name. Only a bond has several.
  std::optional<PortNumber> last_number;
  Remarks remarks;
};

// A mirror or an export. Their tables have no `status`, so remarks go to the bridge's.
struct MonitorPlan {
  std::string uuid;
  std::string name;  // For remarks.
  ResourceSpec spec;
  std::string agent_device;  // If not empty, sFlow's agent address is this device's.
  ResourceKey key;
};

struct ControllerPlan {
  std::string uuid;
  openflow::ControllerSettings settings;
  Remarks remarks;
};

struct BridgePlan {
  // A bridge loses its rules when this changes.
  enum class Mode : uint8_t { kStandalone, kSecure, kControlled };

  std::string uuid;
  BridgeSpec spec;
  Mode mode;
  std::optional<MacAddress> mac;
  openflow::BridgeSettings settings;  // With a datapath id of zero, its MAC address is that.
  std::vector<ControllerPlan> controllers;
  std::vector<PortPlan> ports;
  std::vector<MonitorPlan> monitors;
  Remarks remarks;
};

struct ZonePlan {
  decltype(ZoneSpec::timeouts) timeouts{};
  std::optional<uint32_t> limit;
  Remarks remarks;
};

struct Plan {
  static Plan Of(const Replica& replica);

  int64_t sequence = 0;  // The database's next_cfg.
  absl::Duration statistics_period = absl::Seconds(5);
  std::vector<BridgePlan> bridges;
  std::map<uint16_t, ZonePlan> zones;
  Remarks remarks;
};

}  // namespace flowtier::ovsdb

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OVSDB_PLAN_H_
