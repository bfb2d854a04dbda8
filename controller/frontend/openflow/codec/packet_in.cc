#include "controller/frontend/openflow/codec/packet_in.h"

#include <linux/if_ether.h>

#include "controller/frontend/openflow/codec/match.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

enum PacketProperty : uint8_t {
  kFrame,
  kFullLength,
  kBuffer,
  kTable,
  kCookie,
  kCause,
  kFields,
  kUserdata,
  kContinuation
};

// Within kContinuation, beyond those that Open vSwitch's tools would try to print.
constexpr uint16_t kOwnContinuation = 0x8100;

uint16_t EtherTypeOf(absl::string_view frame) {
  Reader in(frame);
  in.Skip(2 * size_t{ETH_ALEN});
  uint16_t type = in.U16();
  while (type == ETH_P_8021Q || type == ETH_P_8021AD) type = static_cast<uint16_t>(in.U32());
  return type;
}

// What the frame itself does not say. A connection's tuple means nothing without its EtherType.
std::vector<FieldBits> PipelineFields(const PacketInMessage& packet) {
  std::vector<FieldBits> terms;
  const auto add = [&](Field field, FieldValue value) {
    terms.push_back({field, value, Describe(field).AllOnes()});
  };
  add(Field::kInPort, Raw(packet.in_port));
  if (packet.metadata.ct_state != 0) add(Field::kEthType, EtherTypeOf(packet.frame));
  for (const FieldInfo& field : field_table::kRows) {
    if (field.IsHeader() || field.IsDiscovery() || field.IsRunOfRegisters() ||
        field.id == Field::kConjId)
      continue;
    const bool is_tuples_port = (field.id == Field::kCtTpSrc || field.id == Field::kCtTpDst) &&
                                packet.metadata.ct_nw_proto != 0;
    if (const FieldValue value = field.Get(packet.metadata); value != 0 || is_tuples_port)
      add(field.id, value);
  }
  return terms;
}

void WriteProperties(Writer& out, const PacketInMessage& packet, absl::string_view frame,
                     Version version) {
  out.Property(kFrame, [&] { out.Bytes(frame); });
  if (frame.size() < packet.frame.size())
    out.Property(kFullLength, [&] { out.U32(packet.frame.size()); });
  out.Property(kTable, [&] { out.U8(packet.table); });
  if (packet.cookie) out.Property(kCookie, [&] { out.Zeros(4).U64(*packet.cookie); });
  out.Property(kCause, [&] { out.U8(static_cast<uint8_t>(packet.cause)); });
  out.Property(kFields, [&] { WriteEntries(out, PipelineFields(packet), version); });
  if (packet.continuation) {
    out.Property(kContinuation, [&] {
      out.Zeros(4).Property(kOwnContinuation, [&] { out.Bytes(*packet.continuation); });
    });
  }
  if (!packet.userdata.empty()) out.Property(kUserdata, [&] { out.Bytes(packet.userdata); });
}

void WriteFixedForm(Writer& out, const PacketInMessage& packet, absl::string_view frame,
                    bool nicira, Version version) {
  const auto cause = static_cast<uint8_t>(packet.cause);
  out.U32(kNoBuffer).U16(std::min<size_t>(packet.frame.size(), UINT16_MAX));
  if (!nicira && version == Version::k10) {
    out.U16(Raw(packet.in_port)).U8(cause).U8(0).Bytes(frame);
    return;
  }
  const size_t length_at =
      out.U8(cause).U8(packet.table).U64(packet.cookie.value_or(UINT64_MAX)).Size();
  nicira ? WriteNxmMatch(out.Zeros(8), PipelineFields(packet), length_at)
         : WriteOxmMatch(out, PipelineFields(packet), version);
  out.Zeros(2).Bytes(frame);
}

}  // namespace

bool WritePacketIn(std::string& out, const PacketInMessage& packet, PacketInFormat format,
                   Version version) {
  constexpr size_t kRoomForTheRest = 1024 + kMaxUserdata;
  constexpr std::array kTypes = {Type::kPacketIn, Type::kNxPacketIn, Type::kNxPacketIn2};
  const absl::string_view frame = packet.continuation
                                      ? packet.frame
                                      : packet.frame.substr(0, kLongestMessage - kRoomForTheRest);
  return WriteMessage(out, version, kTypes.at(static_cast<int>(format)), 0, [&](Writer& body) {
    format == PacketInFormat::kNicira2
        ? WriteProperties(body, packet, frame, version)
        : WriteFixedForm(body, packet, frame, format == PacketInFormat::kNicira, version);
  });
}

absl::StatusOr<Resumed> ReadResume(const Message& message) {
  Resumed resumed = {{.in_port = kNoPort}};
  bool is_ours = false;
  Reader in(message.body);
  while (!in.Done()) {
    auto [type, value] = in.NextTlv();
    if (type == kFrame) resumed.packet.frame = std::string(value.Rest());
    if (type == kFields) {
      ASSIGN_OR_RETURN(const MatchEntries entries, ReadEntries(value.Rest()));
      TakePipelineFields(entries.terms, resumed.packet);
    }
    if (type == kContinuation) {
      value.Skip(4);
      auto [inner_type, inner] = value.NextTlv();
      is_ours = inner_type == kOwnContinuation && !value.Overran();
      resumed.continuation = inner.Rest();
    }
  }
  if (in.Overran()) return Refuse(kBadLength, "a packet to resume is cut short");
  if (!is_ours) return Refuse(kStaleContinuation, "this switch has not paused that packet");
  return resumed;
}

}  // namespace flowtier::openflow
