// The fields that rules match and set. Each is described once, in the table in field.cc, which
// drives parsing, printing, validation and access to the key.

#ifndef FLOWTIER_DATAPATH_MODEL_FIELD_H_
#define FLOWTIER_DATAPATH_MODEL_FIELD_H_

#include <cstdint>

#include "absl/numeric/int128.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "datapath/model/key.h"

namespace flowtier {

// The values are the API's. Several fields may share bits of the key.
enum class Field : uint8_t {
  kInPort = 1,
  kEthSrc,
  kEthDst,
  kEthType,
  kVlanTci,
  kVlanVid,
  kVlanPcp,
  kArpOp,
  kArpSpa,
  kArpTpa,
  kArpSha,
  kArpTha,
  kIpv4Src,
  kIpv4Dst,
  kIpv6Src,
  kIpv6Dst,
  kIpProto,
  kIpDscp,
  kIpEcn,
  kIpTtl,
  kIpFrag,
  kTcpSrc,
  kTcpDst,
  kTcpFlags,
  kUdpSrc,
  kUdpDst,
  kSctpSrc,
  kSctpDst,
  kTpSrc,  // Of TCP, UDP or SCTP, whichever the packet is.
  kTpDst,
  kIcmpType,
  kIcmpCode,
  kIcmpv6Type,
  kIcmpv6Code,

  // The rest are in the MetadataKey.
  kNdTarget,
  kNdSll,
  kNdTll,
  kCtState,
  kCtZone,
  kCtMark,
  kCtLabel,
  kConjId,
  kDpHash,
  kMetadata,
  kReg0,
  kXreg0 = kReg0 + 16,
  kXxreg0 = kXreg0 + 8,
  kTunId = kXxreg0 + 4,
  kTunSrc,
  kTunDst,
  kTunIpv6Src,
  kTunIpv6Dst,
  kLast = kTunIpv6Dst,
};

// The bits of kCtState.
inline constexpr uint32_t kCtNew = 0x01;
inline constexpr uint32_t kCtEstablished = 0x02;
inline constexpr uint32_t kCtRelated = 0x04;
inline constexpr uint32_t kCtReply = 0x08;
inline constexpr uint32_t kCtInvalid = 0x10;
inline constexpr uint32_t kCtTracked = 0x20;
inline constexpr uint32_t kCtSourceNat = 0x40;
inline constexpr uint32_t kCtDestinationNat = 0x80;

// What a packet must be for a field to exist in it.
enum class Prerequisite : uint8_t {
  kNone,
  kVlan,
  kArp,  // Or RARP.
  kIpv4,
  kIpv6,
  kIp,
  kTcp,
  kUdp,
  kSctp,
  kPorts,  // TCP, UDP or SCTP.
  kIcmp,
  kIcmpv6,
  kNd,  // A neighbour solicitation or advertisement.
  kNdSolicit,
  kNdAdvert,
};

// How rule text spells a field's values.
enum class Format : uint8_t {
  kDecimal,
  kHex,
  kPort,
  kMac,
  kIpv4,
  kIpv6,
  kFrag,
  kTcpFlags,
  kCtState
};

using FieldValue = absl::uint128;

struct FieldInfo {
  Field id;
  const char* name;     // As printed.
  const char* aliases;  // Also accepted, separated by spaces.
  Format format;
  Prerequisite prerequisite;
  bool maskable;  // In a match.
  bool writable;

  // The field is `bits` bits, `shift` bits from the low end of `size` big-endian bytes of the key.
  uint8_t offset;
  uint8_t size;
  uint8_t shift;
  uint8_t bits;

  FieldValue AllOnes() const { return absl::Uint128Max() >> (128 - bits); }
  bool IsMetadata() const { return id >= Field::kNdTarget; }
  bool IsRunOfRegisters() const { return id >= Field::kXreg0 && id < Field::kTunId; }
  bool IsTunnel() const { return id >= Field::kTunId; }
  bool IsDiscovery() const { return prerequisite >= Prerequisite::kNd; }

  // For the kind of key that the field is in.
  FieldValue Get(const FlowKey& key) const { return GetFrom(key.words); }
  FieldValue Get(const MetadataKey& key) const { return GetFrom(key.words); }
  void Set(FlowKey& key, FieldValue value) const { SetIn(key.words, value); }
  void Set(MetadataKey& key, FieldValue value) const { SetIn(key.words, value); }
  FieldValue GetFrom(const __u64* words) const;
  void SetIn(__u64* words, FieldValue value) const;

  // A key that holds `value` in this field and zero elsewhere.
  FlowKey Place(FieldValue value) const;
  FlowKey Mask() const { return Place(AllOnes()); }
};

absl::Span<const FieldInfo> AllFields();
absl::Span<const FieldInfo> HeaderFields();  // Those in the FlowKey.
absl::Span<const FieldInfo> MetadataFields();
const FieldInfo& Describe(Field field);

// A run of a field's bits, counted from the lowest.
struct Slice {
  Field field{};
  uint8_t offset = 0;
  uint8_t width = 0;

  static Slice Whole(Field field) { return {field, 0, Describe(field).bits}; }
  FieldValue Largest() const { return absl::Uint128Max() >> (128 - width); }
  FieldValue Mask() const { return Largest() << offset; }

  friend bool operator==(Slice, Slice) = default;
};

// By name or alias, in either letter case. Null if there is none.
const FieldInfo* FindField(absl::string_view name);

// Whether a packet with this key meets the prerequisite, and which bits of the key decide that.
bool Meets(const FlowKey& key, Prerequisite prerequisite);
FlowKey DecidingBits(Prerequisite prerequisite);

// What a match needs in order to meet it, for messages: "tcp, udp or sctp".
const char* PrerequisiteText(Prerequisite prerequisite);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_FIELD_H_
