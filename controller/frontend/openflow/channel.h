// Channel: the sending side of one connection, in the version and formats that it has agreed.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CHANNEL_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CHANNEL_H_

#include "controller/frontend/openflow/codec/packet_in.h"
#include "controller/frontend/stream/stream.h"
#include "spdlog/spdlog.h"

namespace flowtier::openflow {

struct Channel {
  void Send(
      Type type, uint32_t xid, absl::FunctionRef<void(Writer&)> write_body = [](Writer&) {}) const {
    WriteMessage(stream.Output(), version, type, xid, write_body);
  }

  // The controller gets a code, and the log the words. A flood of errors does not fill the log.
  void SendError(const absl::Status& status, absl::string_view request) {
    constexpr uint64_t kAlwaysLogged = 100;
    if (++errors <= kAlwaysLogged || std::has_single_bit(errors))
      spdlog::info("{}: refused request {}: {}", name, errors, std::string(status.message()));
    WriteError(stream.Output(), version, status, request);
  }

  // Holds back a long answer to a slow reader.
  absl::Status Pace() const {
    return stream.IsFull() ? stream.Drain(Stream::kFull / 2) : absl::OkStatus();
  }

  Stream& stream;
  const std::string name;
  const Version version;
  PacketInFormat packet_in_format = PacketInFormat::kStandard;
  bool uses_nxm = false;  // These two are for OpenFlow 1.0.
  bool mods_have_table = false;
  uint64_t errors = 0;
};

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CHANNEL_H_
