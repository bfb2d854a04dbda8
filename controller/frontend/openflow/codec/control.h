// The messages by which a controller sets up its connection, and asks to be told of things.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_CONTROL_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_CONTROL_H_

#include <array>
#include <optional>

#include "controller/frontend/openflow/codec/mods.h"
#include "controller/frontend/openflow/codec/rule_reports.h"

namespace flowtier::openflow {

void WriteHello(std::string& out, Versions versions);
// The highest version that both ends have.
absl::StatusOr<Version> ReadHello(absl::string_view message, Versions ours);

enum class Role : uint8_t {
  kNoChange,
  kEqual,
  kPrimary,
  kSecondary
};  // The values are OpenFlow's.

// Which unasked messages a controller gets: a bit for each reason.
class AsyncConfig {
 public:
  enum class Kind : uint8_t { kPacketIn, kPortStatus, kRuleRemoved, kRoleStatus };

  static AsyncConfig Default(Version version);

  bool Wants(Kind kind, auto reason, Role role) const {
    return (masks_[static_cast<int>(kind)][role == Role::kSecondary ? 1 : 0] >>
                static_cast<int>(reason) &
            1) != 0;
  }
  void SetInvalidTtl(bool wanted);

  // Changes nothing if it fails.
  absl::Status Read(const Message& message);
  void Write(Writer& out, Version version) const;

 private:
  // OpenFlow 1.4 has six kinds. The second of each pair is a secondary's.
  std::array<std::array<uint32_t, 2>, 6> masks_{};
};

constexpr Multipart MonitorKind(Version version) {
  return version == Version::k10   ? Multipart::kNxMonitor
         : version == Version::k13 ? Multipart::kOnfMonitor
                                   : Multipart::kMonitor;
}

struct MonitorRequest {
  enum class Command : uint8_t { kAdd, kModify, kDelete };

  // Takes one of those that a request has.
  static absl::StatusOr<MonitorRequest> Read(Reader& in, Version version);

  bool Wants(RuleEvent event) const { return (flags >> static_cast<int>(event) & 1) != 0; }
  bool WantsActions() const { return (flags & 0x10) != 0; }

  uint32_t id;
  Command command = Command::kAdd;
  uint16_t flags;
  Selector selector;
};

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_CONTROL_H_
