// Notifier: what one connection is told unasked: packet-ins, ports' status, removed rules, and the
// updates of its monitors. It reads the switch's queues, so a slow controller only falls behind.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_NOTIFIER_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_NOTIFIER_H_

#include <atomic>
#include <map>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "controller/frontend/openflow/bridge.h"
#include "controller/frontend/openflow/channel.h"

namespace flowtier::openflow {

class Notifier {
 public:
  Notifier(Bridge& bridge, Bridge::Member& member, Channel& channel)
      : bridge_(bridge),
        member_(member),
        channel_(channel),
        config_(AsyncConfig::Default(channel.version)) {}

  // These say what it wants. Until it is enabled, it has only its monitors.
  absl::Status Enable(bool enabled);
  absl::Status SetControllerId(uint16_t id);
  absl::Status Configure(const AsyncConfig& config);
  const AsyncConfig& GetConfig() const { return config_; }
  bool IsEnabled() const { return packets_.has_value(); }

  // Answers a multipart request for monitors.
  absl::Status Monitor(Reader& in, MultipartReply& reply);
  absl::Status CancelMonitor(uint32_t id);

  // Sends what has come. It fails if a monitor has missed something, which nothing could mend.
  absl::Status Run();
  // One is readable when there is more.
  absl::InlinedVector<int, 3> Fds() const;

 private:
  bool Wants(AsyncConfig::Kind kind, auto reason) const {
    return IsEnabled() && config_.Wants(kind, reason, member_.GetRole());
  }
  absl::Status TellBridge();
  void Subscribe();
  void SendPacketIn(const PacketIn& packet);
  absl::Status SendEvents();
  void SendPortChanges();
  void SendRuleEvent(Event::Type type, const RuleView& view, const Config& config,
                     std::optional<MultipartReply>& updates);

  Bridge& bridge_;
  Bridge::Member& member_;
  Channel& channel_;
  AsyncConfig config_;
  std::atomic<uint16_t> controller_id_ = 0;  // Workers read it.
  std::optional<PacketHub::Subscription> packets_;
  std::optional<EventLog::Reader> events_;
  std::map<PortNumber, PortDescription> ports_;  // As it was last told.
  std::map<uint32_t, MonitorRequest> monitors_;
};

// Takes back what a paused packet-in has given.
absl::Status Resume(const Message& message, Bridge& bridge);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_NOTIFIER_H_
