// The reasons under which dropped packets are counted. docs/operations.md explains each.

#ifndef FLOWTIER_DATAPATH_MODEL_DROP_REASON_H_
#define FLOWTIER_DATAPATH_MODEL_DROP_REASON_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace flowtier {

enum class DropReason : uint8_t {
  // Decided by the rules.
  kRule,
  kNoMatch,
  kTtlExpired,
  kNoSuchPort,
  kIngressPort,
  kLoop,
  kVlan,
  kReservedMac,
  kNoBucket,
  kConnTableFull,
  kZoneLimit,
  kNatExhausted,
  kUnreachable,
  kForgedTunnel,
  // Befalls a packet before it has a flow.
  kTruncated,
  kUnknownIngress,
  kQueueFull,
  kPuntFailed,
  kNoDaemon,
  kFragment,
  kUnknownTunnel,
  kBadTunnelHeader,
  // Befalls one output of a flow.
  kMeter,
  kPortDown,
  kTooBig,
  kEditFailed,
  kSendFailed,
  kNoController,
  kControllerOverflow,
};

inline constexpr std::array kDropReasonNames = {
    "rule",
    "no_match",
    "ttl_expired",
    "no_such_port",
    "ingress_port",
    "loop",
    "vlan",
    "reserved_mac",
    "no_bucket",
    "conn_table_full",
    "zone_limit",
    "nat_exhausted",
    "unreachable",
    "forged_tunnel",
    "truncated",
    "unknown_ingress",
    "queue_full",
    "punt_failed",
    "no_daemon",
    "fragment",
    "unknown_tunnel",
    "bad_tunnel_header",
    "meter",
    "port_down",
    "too_big",
    "edit_failed",
    "send_failed",
    "no_controller",
    "controller_overflow",
};
inline constexpr size_t kDropReasons = kDropReasonNames.size();
static_assert(kDropReasons == static_cast<size_t>(DropReason::kControllerOverflow) + 1);

constexpr const char* DropReasonName(DropReason reason) {
  return kDropReasonNames[static_cast<size_t>(reason)];
}

// Packets, by reason.
class DropCounts {
 public:
  uint64_t& operator[](DropReason reason) { return counts_[static_cast<size_t>(reason)]; }
  uint64_t operator[](DropReason reason) const { return counts_[static_cast<size_t>(reason)]; }

  DropCounts& operator+=(const DropCounts& other) {
    for (size_t i = 0; i < kDropReasons; ++i) counts_[i] += other.counts_[i];
    return *this;
  }

 private:
  std::array<uint64_t, kDropReasons> counts_{};
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_DROP_REASON_H_
