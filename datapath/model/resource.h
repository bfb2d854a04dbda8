// Resources: the groups, meters, connection-tracking zones, mirrors and exports, which have
// numbers.

#ifndef FLOWTIER_DATAPATH_MODEL_RESOURCE_H_
#define FLOWTIER_DATAPATH_MODEL_RESOURCE_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "datapath/model/action.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

inline constexpr uint32_t kMaxGroupId = 0xffffff00;
inline constexpr uint32_t kMaxMeterId = 0xffff0000;
inline constexpr size_t kMaxBuckets = 4096;

struct Bucket {
  std::optional<uint32_t> id;  // What a select group knows it by. Unset means its actions.
  uint16_t weight = 1;
  std::optional<PortNumber> watch_port;  // It is live while one of these is, or if it has neither.
  std::optional<uint32_t> watch_group;
  Actions actions;

  friend bool operator==(const Bucket&, const Bucket&) = default;
};

struct GroupSpec {
  // The values are the API's.
  enum class Type : uint8_t { kAll = 1, kSelect, kIndirect, kFastFailover };
  // Open vSwitch's name for how a select group chooses. It is only kept and printed.
  enum class Method : uint8_t { kDefault, kHash, kDpHash };

  uint32_t id = 0;
  Type type = Type::kAll;
  std::vector<Bucket> buckets;

  // What a select group hashes; only their masks count. With none, the addresses, protocol and
  // ports.
  std::vector<FieldBits> hash_fields;
  uint64_t hash_basis = 0;
  Method method = Method::kDefault;

  friend bool operator==(const GroupSpec&, const GroupSpec&) = default;
};

struct MeterSpec {
  uint32_t id = 0;
  bool packets = false;  // The unit is a packet, not a kilobit.
  uint32_t rate = 0;     // Units a second.
  uint32_t burst = 0;    // Units. Zero means a second's worth.

  friend bool operator==(MeterSpec, MeterSpec) = default;
};

// What decides how long an idle connection is kept. The values are the API's, less one.
enum class Phase : uint8_t {
  kTcpOpening,
  kTcpEstablished,
  kTcpClosing,
  kTcpClosed,
  kUdpUnreplied,  // Also for every other protocol.
  kUdpReplied,
  kIcmp,
};

struct PhaseInfo {
  const char* name;
};

inline constexpr auto kPhases = std::to_array<PhaseInfo>({
    {"tcp_opening"},
    {"tcp_established"},
    {"tcp_closing"},
    {"tcp_closed"},
    {"udp_unreplied"},
    {"udp_replied"},
    {"icmp"},
});

struct ZoneSpec {
  uint16_t id = 0;
  uint32_t limit = 0;                               // On its connections. Zero is none.
  std::array<uint32_t, kPhases.size()> timeouts{};  // Seconds. Zero means the default.

  friend bool operator==(const ZoneSpec&, const ZoneSpec&) = default;
};

// It names its ports, so that it follows one that comes back with another number.
struct MirrorSpec {
  uint32_t id = 0;
  bool all = false;
  std::vector<std::string> ingress;  // It copies what these ports receive,
  std::vector<std::string> egress;   // and what these send,
  std::vector<uint16_t> vlans;       // in these VLANs, or in any.
  std::string output;                // Either this,
  uint16_t output_vlan = 0;          // or this.

  friend bool operator==(const MirrorSpec&, const MirrorSpec&) = default;
};

struct ExportSpec {
  enum class Protocol : uint8_t { kIpfix = 1, kSflow };  // The values are the API's.

  struct Collector {
    // "192.0.2.1", "192.0.2.1:4739", "2001:db8::1" or "[2001:db8::1]:4739".
    static absl::StatusOr<Collector> Parse(absl::string_view text);
    std::string Text() const;

    IpAddress address;
    uint16_t port = 0;  // Zero means the protocol's usual one.

    friend bool operator==(const Collector&, const Collector&) = default;
  };

  uint32_t id = 0;
  Protocol protocol = Protocol::kIpfix;
  std::vector<Collector> collectors;
  uint32_t sampling = 0;            // One in so many of the bridge's packets. Zero is none.
  uint32_t interval = 0;            // Seconds between reports. Zero means the default.
  uint32_t observation_domain = 0;  // These two are for IPFIX,
  uint32_t observation_point = 0;
  std::optional<IpAddress> agent;  // and this is for sFlow.

  friend bool operator==(const ExportSpec&, const ExportSpec&) = default;
};

using ResourceSpec = std::variant<GroupSpec, MeterSpec, ZoneSpec, MirrorSpec, ExportSpec>;

// In the same order.
enum class ResourceKind : uint8_t { kGroup, kMeter, kZone, kMirror, kExport };

struct ResourceInfo {
  ResourceKind kind;
  const char* name;
  bool in_bridge;  // Otherwise all bridges share it.
};

inline constexpr auto kResources = std::to_array<ResourceInfo>({
    {ResourceKind::kGroup, "group", true},
    {ResourceKind::kMeter, "meter", true},
    {ResourceKind::kZone, "zone", false},
    {ResourceKind::kMirror, "mirror", true},
    {ResourceKind::kExport, "export", true},
});
static_assert(kResources.size() == std::variant_size_v<ResourceSpec>,
              "each kind of resource needs a row");

constexpr const ResourceInfo& Describe(ResourceKind kind) {
  return kResources[static_cast<size_t>(kind)];
}
constexpr const char* ResourceName(ResourceKind kind) { return Describe(kind).name; }

absl::Status Validate(const GroupSpec& group);
absl::Status Validate(const MeterSpec& meter);
absl::Status Validate(const MirrorSpec& mirror);
absl::Status Validate(const ExportSpec& spec);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_RESOURCE_H_
