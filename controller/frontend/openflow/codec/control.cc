#include "controller/frontend/openflow/codec/control.h"

#include <bit>

#include "controller/frontend/openflow/codec/match.h"
#include "controller/frontend/openflow/codec/packet_in.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

constexpr uint16_t kVersionBitmap = 1;
constexpr size_t kKindsBefore14 = 3;

constexpr uint32_t BitOf(PacketInCause cause) { return 1U << static_cast<int>(cause); }

}  // namespace

void WriteHello(std::string& out, Versions versions) {
  const auto highest = static_cast<Version>(std::bit_width(versions) - 1);
  WriteMessage(out, highest, Type::kHello, 0, [&](Writer& body) {
    if (highest != Version::k10) body.Property(kVersionBitmap, [&] { body.U32(versions); });
  });
}

absl::StatusOr<Version> ReadHello(absl::string_view message, Versions ours) {
  Reader in(message);
  Versions theirs = (2U << std::min<int>(in.U8(), 30)) - 1;
  if (in.U8() != static_cast<uint8_t>(Type::kHello))
    return Refuse(kHelloIncompatible, "the first message is no hello");
  for (in.Skip(6); !in.Done();) {
    if (auto [type, value] = in.NextTlv(); type == kVersionBitmap && value.Left() >= sizeof(theirs))
      theirs = value.U32();
  }
  if ((ours & theirs) != 0) return static_cast<Version>(std::bit_width(ours & theirs) - 1);
  return Refuse(kHelloIncompatible, "the peer has no version of OpenFlow that the bridge has");
}

AsyncConfig AsyncConfig::Default(Version version) {
  const uint32_t packets =
      (version >= Version::k14 ? 0x3f : 0x7) & ~BitOf(PacketInCause::kInvalidTtl);
  const uint32_t removals = version >= Version::k14 ? 0x3f : version == Version::k13 ? 0xf : 0x7;
  AsyncConfig config;
  config.masks_ = {{{packets, 0}, {0x7, 0x7}, {removals, 0}, {0x7, 0x7}}};
  return config;
}

void AsyncConfig::SetInvalidTtl(bool wanted) {
  uint32_t& mask = masks_[static_cast<int>(Kind::kPacketIn)][0];
  mask = (mask & ~BitOf(PacketInCause::kInvalidTtl)) |
         (wanted ? BitOf(PacketInCause::kInvalidTtl) : 0);
}

absl::Status AsyncConfig::Read(const Message& message) {
  Reader in(message.body);
  auto masks = masks_;
  const bool has_properties = message.type == Type::kNxSetAsync2 ||
                              (message.type == Type::kSetAsync && message.version >= Version::k14);
  for (size_t kind = 0; kind < kKindsBefore14 && !has_properties; ++kind) {
    for (uint32_t& mask : masks[kind]) mask = in.U32();
  }
  while (has_properties && !in.Done()) {
    auto [type, value] = in.NextTlv();
    if (type >= 2 * masks.size() || value.Left() != sizeof(uint32_t))
      return Refuse(kBadProperty, "asynchronous message type ", type, " is not supported");
    masks[type / 2][1 - type % 2] = value.U32();
  }
  if (in.Overran()) return Refuse(kBadLength, "an asynchronous configuration is cut short");
  masks_ = masks;
  return absl::OkStatus();
}

void AsyncConfig::Write(Writer& out, Version version) const {
  if (version < Version::k14) {
    for (size_t kind = 0; kind < kKindsBefore14; ++kind)
      out.U32(masks_[kind][0]).U32(masks_[kind][1]);
    return;
  }
  for (size_t type = 0; type < 2 * masks_.size(); ++type)
    out.Property(type, [&] { out.U32(masks_[type / 2][1 - type % 2]); });
}

absl::StatusOr<MonitorRequest> MonitorRequest::Read(Reader& in, Version version) {
  // The last two are about a connection's own changes, which it gets in full like any others.
  constexpr uint16_t kKnownFlags = 0x7f;
  MonitorRequest request = {in.U32()};
  std::optional<PortNumber> port;
  uint32_t group = kAnyGroup;
  uint16_t length = 0;
  if (version >= Version::k14) {
    port = NarrowPort(in.U32());
    group = in.U32();
  }
  request.flags = in.U16();
  if (version == Version::k10) port = PortNumber{in.U16()};
  if (version < Version::k14) length = in.U16();
  if (version == Version::k13) port = NarrowPort(in.U32());
  request.selector.SetTable(in.U8());
  request.selector.SetOutputs(port, group);
  if (version >= Version::k14) request.command = static_cast<Command>(in.U8());
  in.Skip(version == Version::k10 ? 5 : version == Version::k13 ? 3 : 0);
  RETURN_IF_ERROR(request.selector.SetMatch(version == Version::k10 ? ReadEntries(in.Padded(length))
                                                                    : ReadOxmMatch(in)));
  if (in.Overran()) return Refuse(kBadLength, "a monitor is cut short");
  if (request.command > Command::kDelete || request.flags > kKnownFlags)
    return Refuse(kBadMonitorCommand, "a monitor's command or flags are not supported");
  return request;
}

}  // namespace flowtier::openflow
