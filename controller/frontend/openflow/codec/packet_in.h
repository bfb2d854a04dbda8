// Packet-ins in their three formats, and the message that resumes a paused one.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_PACKET_IN_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_PACKET_IN_H_

#include <optional>
#include <vector>

#include "controller/frontend/openflow/codec/mods.h"

namespace flowtier::openflow {

// The values of both are those in messages.
enum class PacketInFormat : uint8_t { kStandard, kNicira, kNicira2 };
enum class PacketInCause : uint8_t { kNoMatch, kAction, kInvalidTtl, kPacketOut = 5 };

struct PacketInMessage {
  absl::string_view frame;
  PortNumber in_port;
  const MetadataKey& metadata;
  PacketInCause cause;
  uint8_t table;
  std::optional<uint64_t> cookie;
  absl::string_view userdata;
  std::optional<std::string> continuation;  // The controller gives it back unread.
};

// Appends a message, with as much of the frame as fits. False if not even its continuation does.
bool WritePacketIn(std::string& out, const PacketInMessage& packet, PacketInFormat format,
                   Version version);

struct Resumed {
  PacketOut packet;
  absl::string_view continuation;
};
absl::StatusOr<Resumed> ReadResume(const Message& message);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_PACKET_IN_H_
