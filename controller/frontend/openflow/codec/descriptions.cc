#include "controller/frontend/openflow/codec/descriptions.h"

#include "controller/frontend/openflow/codec/action_types.h"
#include "controller/frontend/openflow/codec/fields.h"

namespace flowtier::openflow {
namespace {

constexpr size_t kPortNameBytes = 16;
constexpr size_t kTableNameBytes = 32;

enum TableProperty : uint8_t {
  kInstructionList = 0,
  kNextTables = 2,
  kWrittenActions = 4,
  kAppliedActions = 6,
  kMatchedFields = 8,
  kWildcardFields = 10,
  kWrittenFields = 12,
  kAppliedFields = 14,
};

void WriteUnknownCounts(Writer& out, int counts) {
  while (counts-- > 0) out.U64(kUnknownCount);
}

// The properties that all tables share.
std::string TableProperties(Version version) {
  std::string bytes;
  Writer out(bytes);
  out.Property(kInstructionList, [&] {
    const auto last = version < Version::k15 ? Instruction::kMeter : Instruction::kClearActions;
    for (uint16_t type = 1; type <= static_cast<uint16_t>(last); ++type) out.U16(type).U16(4);
  });
  for (const TableProperty property : {kWrittenActions, kAppliedActions}) {
    out.Property(property, [&] {
      for (const uint16_t type : kActions13) out.U16(type).U16(4);
    });
  }
  for (const TableProperty property :
       {kMatchedFields, kWildcardFields, kWrittenFields, kAppliedFields}) {
    out.Property(property, [&] {
      for (const FieldInfo& field : field_table::kRows) {
        if (field.oxm_ids[0].name.empty() || (property >= kWrittenFields && !field.writable))
          continue;
        FieldHeader header = FieldHeader::Of(field.id, version);
        header.has_mask = property == kMatchedFields && field.maskable;
        if (header.has_mask) header.length *= 2;
        header.Write(out);
      }
    });
  }
  return bytes;
}

}  // namespace

void WriteFeatures(Writer& out, uint64_t datapath_id, Version version) {
  constexpr uint32_t kStatistics = 0x7;  // Of rules, tables and ports.
  constexpr uint32_t kGroupStatistics = 0x8;
  constexpr uint32_t kMatchesArp = 0x80;
  constexpr uint32_t kBundlesAndMonitors = 0x600;
  constexpr uint32_t kAllActionsOf10 = 0xfff;
  out.U64(datapath_id).U32(0).U8(kTables).Zeros(3);
  if (version == Version::k10) {
    out.U32(kStatistics | kMatchesArp).U32(kAllActionsOf10);
  } else {
    out.U32(kStatistics | kGroupStatistics | (version >= Version::k14 ? kBundlesAndMonitors : 0))
        .U32(0);
  }
}

// Its speed and medium are left unknown.
void WritePort(Writer& out, const PortDescription& port, Version version) {
  constexpr uint32_t kDown = 1;
  constexpr uint32_t kLive = 4;
  const size_t start = out.Size();
  const bool is_10 = version == Version::k10;
  is_10 ? out.U16(Raw(port.number)) : out.U32(WidePort(port.number)).Zeros(4);
  for (const uint8_t byte : port.mac) out.U8(byte);
  out.Zeros(is_10 ? 0 : 2).Text(port.name, kPortNameBytes);
  out.U32(port.enabled ? 0 : kDown)
      .U32((port.has_link ? 0 : kDown) | (port.is_live && !is_10 ? kLive : 0));
  if (version < Version::k14) {
    out.Zeros(is_10 ? 16 : 24);
    return;
  }
  out.Property(0, [&] { out.Zeros(28); });
  out.SetLength(start + 4, start);
}

void WritePortStatistics(Writer& out, PortNumber port, const PortStatistics& counts,
                         Version version) {
  const size_t start = out.Size();
  if (version == Version::k10) out.U16(Raw(port)).Zeros(6);
  if (version == Version::k13) out.U32(WidePort(port)).Zeros(4);
  if (version >= Version::k14) out.Zeros(4).U32(WidePort(port)).U64(kUnknownCount);
  out.U64(counts.received.packets).U64(counts.sent.packets);
  out.U64(counts.received.bytes).U64(counts.sent.bytes);
  out.U64(counts.receive_drops).U64(counts.send_drops);
  out.U64(counts.receive_errors).U64(counts.send_errors);
  WriteUnknownCounts(out, version == Version::k10 ? 4 : version == Version::k13 ? 5 : 0);
  if (version >= Version::k14) out.SetLength(start, start);
}

void WriteTableStatistics(Writer& out, const TableDescription& table, Version version) {
  constexpr uint32_t kEveryWildcard = (1 << 22) - 1;
  out.U8(table.id).Zeros(3);
  if (version == Version::k10)
    out.Text(table.name, kTableNameBytes).U32(kEveryWildcard).U32(table.most_rules);
  WriteUnknownCounts(out.U32(table.rules), 2);
}

void WriteTableFeatures(Writer& out, const TableDescription& table, Version version) {
  static const std::array kShared = {TableProperties(Version::k13), TableProperties(Version::k14),
                                     TableProperties(Version::k15)};
  const size_t start = out.Size();
  out.U16(0).U8(table.id).Zeros(5).Text(table.name, kTableNameBytes);
  out.U64(UINT64_MAX).U64(UINT64_MAX).U32(0).U32(table.most_rules);
  out.Property(kNextTables, [&] {
    for (int next = table.id + 1; next < kTables; ++next) out.U8(next);
  });
  out.Bytes(kShared.at(static_cast<int>(version) - static_cast<int>(Version::k13)))
      .SetLength(start, start);
}

}  // namespace flowtier::openflow
