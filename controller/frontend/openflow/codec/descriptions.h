// What a bridge says of itself, its ports and its tables. A count that is not kept is all ones.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_DESCRIPTIONS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_DESCRIPTIONS_H_

#include <string>

#include "controller/frontend/openflow/codec/protocol.h"
#include "datapath/model/types.h"

namespace flowtier::openflow {

// Open vSwitch keeps table 254 for itself, and its clients count on that.
inline constexpr int kTables = 254;

struct PortDescription {
  PortNumber number;
  MacAddress mac;
  std::string name;
  bool enabled;
  bool has_link;
  bool is_live;

  friend bool operator==(const PortDescription&, const PortDescription&) = default;
};

struct TableDescription {
  uint8_t id;
  absl::string_view name;
  uint32_t rules;
  uint32_t most_rules;
};

// In OpenFlow 1.0, the ports follow it.
void WriteFeatures(Writer& out, uint64_t datapath_id, Version version);

void WritePort(Writer& out, const PortDescription& port, Version version);
void WritePortStatistics(Writer& out, PortNumber port, const PortStatistics& counts,
                         Version version);

void WriteTableStatistics(Writer& out, const TableDescription& table, Version version);
void WriteTableFeatures(Writer& out, const TableDescription& table, Version version);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_DESCRIPTIONS_H_
