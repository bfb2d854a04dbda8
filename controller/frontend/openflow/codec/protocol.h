// The numbers of OpenFlow and of Open vSwitch's extensions to it, and the start of every message.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_PROTOCOL_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_PROTOCOL_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "datapath/base/wire.h"
#include "datapath/model/types.h"

namespace flowtier::openflow {

using wire::PaddedTo8;
using wire::Reader;
using wire::Writer;

enum class Version : uint8_t { k10 = 1, k13 = 4, k14, k15 };

// A bit for each, at its number.
using Versions = uint32_t;
constexpr Versions BitOf(Version version) { return 1U << static_cast<int>(version); }
inline constexpr Versions kAllVersions =
    BitOf(Version::k10) | BitOf(Version::k13) | BitOf(Version::k14) | BitOf(Version::k15);

inline constexpr uint32_t kNicira = 0x00002320;
inline constexpr uint32_t kOnf = 0x4f4e4600;
inline constexpr uint16_t kExperimenter = 0xffff;

inline constexpr size_t kHeaderBytes = 8;
inline constexpr size_t kLongestMessage = UINT16_MAX;
inline constexpr uint32_t kNoBuffer = UINT32_MAX;
inline constexpr uint8_t kAllTables = 0xff;
inline constexpr uint32_t kAnyGroup = UINT32_MAX;
inline constexpr uint32_t kAllGroups = 0xfffffffc;
inline constexpr uint32_t kAllMeters = UINT32_MAX;
inline constexpr uint64_t kUnknownCount = UINT64_MAX;

// Of RuleSpec::openflow_flags.
inline constexpr uint8_t kSendFlowRemoved = 1;
inline constexpr uint8_t kCheckOverlap = 2;
inline constexpr uint8_t kResetCounts = 4;
inline constexpr uint8_t kAllFlowFlags = 0x1f;

// What a message is, whichever number its version gives that. Nicira's kinds are 0x100 plus their
// subtype, and ONF's are their experimenter type.
enum class Type : uint16_t {
  kHello = 0,
  kError = 1,
  kEchoRequest = 2,
  kEchoReply = 3,
  kExperimenter = 4,
  kFeaturesRequest = 5,
  kFeaturesReply = 6,
  kGetConfigRequest = 7,
  kGetConfigReply = 8,
  kSetConfig = 9,
  kPacketIn = 10,
  kFlowRemoved = 11,
  kPortStatus = 12,
  kPacketOut = 13,
  kFlowMod = 14,
  kGroupMod = 15,
  kPortMod = 16,
  kTableMod = 17,
  kMultipartRequest = 18,
  kMultipartReply = 19,
  kBarrierRequest = 20,
  kBarrierReply = 21,
  kRoleRequest = 24,
  kRoleReply = 25,
  kGetAsyncRequest = 26,
  kGetAsyncReply = 27,
  kSetAsync = 28,
  kMeterMod = 29,
  kRoleStatus = 30,
  kBundleControl = 33,
  kBundleAdd = 34,

  kNxRoleRequest = 0x100 + 10,
  kNxRoleReply = 0x100 + 11,
  kNxSetFlowFormat = 0x100 + 12,
  kNxFlowMod = 0x100 + 13,
  kNxFlowRemoved = 0x100 + 14,
  kNxFlowModTableId = 0x100 + 15,
  kNxSetPacketInFormat = 0x100 + 16,
  kNxPacketIn = 0x100 + 17,
  kNxFlowAge = 0x100 + 18,
  kNxSetAsync = 0x100 + 19,
  kNxSetControllerId = 0x100 + 20,
  kNxMonitorCancel = 0x100 + 21,
  kNxTlvTableMod = 0x100 + 24,
  kNxTlvTableRequest = 0x100 + 25,
  kNxTlvTableReply = 0x100 + 26,
  kNxSetAsync2 = 0x100 + 27,
  kNxResume = 0x100 + 28,
  kNxFlushZone = 0x100 + 29,
  kNxPacketIn2 = 0x100 + 30,
  kNxGroupMod = 0x100 + 31,
  kNxFlushConnections = 0x100 + 32,

  kOnfMonitorCancel = 1870,
};

// The kind of a multipart message, likewise.
enum class Multipart : uint16_t {
  kDescription = 0,
  kFlows = 1,
  kAggregate = 2,
  kTables = 3,
  kPortStatistics = 4,
  kQueueStatistics = 5,
  kGroupStatistics = 6,
  kGroups = 7,
  kGroupFeatures = 8,
  kMeterStatistics = 9,
  kMeters = 10,
  kMeterFeatures = 11,
  kTableFeatures = 12,
  kPorts = 13,
  kMonitor = 16,

  kNxFlows = 0x100 + 0,
  kNxAggregate = 0x100 + 1,
  kNxMonitor = 0x100 + 2,
  kNxGroupStatistics = 0x100 + 7,
  kNxGroups = 0x100 + 8,
  kNxGroupFeatures = 0x100 + 9,

  kOnfMonitor = 1870,
};

// It points into the bytes that it was read from.
struct Message {
  // The length of the one that `input` begins with, or zero if that is not whole yet.
  static absl::StatusOr<size_t> Split(absl::string_view input);
  // Of at least a header.
  static absl::StatusOr<Message> Parse(absl::string_view bytes);

  absl::string_view bytes;
  Version version;
  Type type;
  uint32_t xid;
  absl::string_view body;
};

// Appends a message. False, with nothing appended, if it would be too long.
bool WriteMessage(std::string& out, Version version, Type type, uint32_t xid,
                  absl::FunctionRef<void(Writer&)> write_body);

// Takes the start of a multipart request's body.
absl::StatusOr<Multipart> ReadMultipart(Reader& body, Version version);

// Appends entries to as many messages as they need.
class MultipartReply {
 public:
  MultipartReply(std::string& out, Version version, Multipart kind, uint32_t xid)
      : out_(out), version_(version), kind_(kind), xid_(xid) {}

  // False if the entry is too long for any message.
  bool Add(absl::FunctionRef<void(Writer&)> write_entry);
  void Finish() { Send(/*more=*/false); }

 private:
  void Send(bool more);

  std::string& out_;
  const Version version_;
  const Multipart kind_;
  const uint32_t xid_;
  std::string entries_;
};

// After OpenFlow 1.0 a port has 32 bits, and the reserved ones are still the last.
constexpr uint32_t WidePort(PortNumber port) {
  return Raw(port) <= Raw(kMaxPortNumber) ? Raw(port) : 0xffff0000 | Raw(port);
}
constexpr std::optional<PortNumber> NarrowPort(uint32_t wide) {
  const auto port = static_cast<PortNumber>(wide);
  return WidePort(port) == wide ? std::optional(port) : std::nullopt;
}

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_PROTOCOL_H_
