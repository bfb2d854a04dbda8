// FieldInfo: a row of the field table, and the types of its columns. field_table.h has the rows.

#ifndef FLOWTIER_DATAPATH_MODEL_FIELD_INFO_H_
#define FLOWTIER_DATAPATH_MODEL_FIELD_INFO_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/strings/string_view.h"
#include "datapath/model/key.h"
#include "datapath/model/prerequisite.h"

namespace flowtier {

enum class Field : uint8_t;

using FieldValue = absl::uint128;

// Decides which key holds a field, and what becomes of it on a packet's way.
enum class Category : uint8_t {
  // Header fields, in the FlowKey. The classifier searches them in stages, in this order.
  kFraming,   // The ingress port, VLAN tags and Ethernet type.
  kEthernet,  // MAC addresses.
  kProtocol,  // What says which transport header follows.
  kNetwork,
  kTransport,

  // Metadata, in the MetadataKey.
  kDiscovery,    // Read from the packet, but only by the daemon.
  kConnection,   // Loaded by `ct`, and written only in its `exec`.
  kPipeline,     // Zero whenever a packet enters a bridge.
  kRegisterRun,  // Another name for several registers.
  kTunnel,       // Of the tunnel that the packet came in by, or is to leave by.
  kPacket,       // Zero when a packet enters the switch, and kept across patch ports.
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

// An identifier of a field in OpenFlow's extensible match, or in Nicira's that preceded it.
struct OxmId {
  // An experimenter's class is 0xffff, which is followed by its own number.
  struct Class {
    uint16_t number;
    uint32_t experimenter;
    friend constexpr bool operator==(Class, Class) = default;
  };
  static constexpr Class kNxm0 = {0x0000, 0};
  static constexpr Class kNxm1 = {0x0001, 0};
  static constexpr Class kOpenFlowBasic = {0x8000, 0};
  static constexpr Class kPacketRegisters = {0x8001, 0};
  static constexpr Class kNicira = {0xffff, 0x00002320};
  static constexpr Class kOnf = {0xffff, 0x4f4e4600};

  absl::string_view name;  // Rule text accepts it too. Empty in an unused place.
  Class oxm_class{};
  uint8_t field = 0;
};

// How a flower filter matches a header field.
struct FlowerKey {
  enum class Kind : uint8_t {
    kNotGiven,
    kAttribute,  // The field's own bytes go in `value`, and its mask in `mask`.
    kByHand,     // offload/flower/encode_match.cc has code for it.
    kNone,       // flower has no such key, so `tc` and `hw` refuse flows that depend on the field.
  };

  Kind kind = Kind::kNotGiven;
  uint16_t value = 0;
  uint16_t mask = 0;
};

// Where a header field is in a frame.
struct WirePlace {
  enum class Header : uint8_t { kNone, kEthernet, kArp, kIpv4, kIpv6, kTransport };

  Header header = Header::kNone;
  uint16_t first_bit = 0;  // Counted from the header's start, as in an RFC's diagram.
};

struct FieldInfo {
  Field id;
  uint16_t api_number;  // Its v1::Field. Stored rules have it, so it never changes.
  const char* name;     // As printed.
  const char* aliases;  // Also accepted, separated by spaces.
  std::array<OxmId, 3> oxm_ids;
  Category category;

  // The field is `bits` bits, `shift` bits from the low end of `size` big-endian bytes of its key.
  // Fields that no packet has together may share bits.
  uint16_t offset;
  uint8_t size;
  uint8_t shift;
  uint8_t bits;

  Format format;
  Prerequisite prerequisite;
  bool maskable;  // In a match.
  bool writable;

  // For header fields only.
  FlowerKey flower;
  std::array<WirePlace, 2> wire;  // If it is rewritten in place. IPv4 and IPv6 may both have it.

  constexpr bool IsMetadata() const {
    switch (category) {
      case Category::kFraming:
      case Category::kEthernet:
      case Category::kProtocol:
      case Category::kNetwork:
      case Category::kTransport:
        return false;
      case Category::kDiscovery:
      case Category::kConnection:
      case Category::kPipeline:
      case Category::kRegisterRun:
      case Category::kTunnel:
      case Category::kPacket:
        break;
    }
    return true;
  }
  constexpr bool IsHeader() const { return !IsMetadata(); }
  constexpr bool IsWritableHeader() const { return IsHeader() && writable; }
  constexpr bool IsRunOfRegisters() const { return category == Category::kRegisterRun; }
  constexpr bool IsTunnel() const { return category == Category::kTunnel; }
  constexpr bool IsDiscovery() const { return category == Category::kDiscovery; }
  constexpr bool CrossesPatchPorts() const {
    return IsHeader() || IsDiscovery() || category == Category::kPacket;
  }

  // All that rule text accepts, the printed one first.
  std::vector<absl::string_view> Names() const;

  FieldValue AllOnes() const { return absl::Uint128Max() >> (128 - bits); }

  // For the kind of key that the field is in.
  template <typename Layout>
  FieldValue Get(const Key<Layout>& key) const {
    return GetFrom(key.words);
  }
  template <typename Layout>
  void Set(Key<Layout>& key, FieldValue value) const {
    SetIn(key.words, value);
  }
  FieldValue GetFrom(const __u64* words) const;
  void SetIn(__u64* words, FieldValue value) const;

  // For a header field: a key that holds `value` in this field and zero elsewhere.
  FlowKey Place(FieldValue value) const;
  FlowKey Mask() const { return Place(AllOnes()); }
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_FIELD_INFO_H_
