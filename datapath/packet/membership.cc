#include "datapath/packet/membership.h"

#include "datapath/base/wire.h"

namespace flowtier {
namespace {

struct MembershipTypes {
  uint8_t query;
  uint8_t first_report;
  uint8_t report;
  uint8_t leave;
  uint8_t records;
};

constexpr MembershipTypes kIgmp = {0x11, 0x12, 0x16, 0x17, 0x22};
constexpr MembershipTypes kMld = {130, 131, 131, 132, 143};

// RFC 3376, section 4.2.12.
enum RecordType : uint8_t { kIsInclude = 1, kIsExclude, kToInclude, kToExclude, kAllow };

}  // namespace

MembershipMessage::Kind MembershipMessage::KindOf(uint8_t type, bool ipv6) {
  const auto& [query, first_report, report, leave, records] = ipv6 ? kMld : kIgmp;
  if (type == query) return Kind::kQuery;
  return type == first_report || type == report || type == leave || type == records ? Kind::kReport
                                                                                    : Kind::kOther;
}

MembershipMessage MembershipMessage::Read(absl::Span<const uint8_t> bytes, bool ipv6) {
  const MembershipTypes& types = ipv6 ? kMld : kIgmp;
  const size_t address_bytes = ipv6 ? 16 : 4;
  wire::Reader in({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  const auto address = [&] { return ipv6 ? IpAddress(in.Number(16)) : IpAddress::Ipv4(in.U32()); };
  const uint8_t type = in.U8();
  MembershipMessage message = {KindOf(type, ipv6)};
  if (message.kind == Kind::kOther) return message;
  if (type != types.records) {
    in.Skip(ipv6 ? 7 : 3);
    const IpAddress group = address();
    if (type == types.query) return {group.IsUnspecified() ? Kind::kQuery : Kind::kOther};
    if (!in.Overran()) message.changes.push_back({group, type != types.leave});
    return message;
  }
  in.Skip(5);
  for (uint16_t left = in.U16(); left > 0; --left) {
    const uint8_t record = in.U8();
    const size_t extra_words = in.U8();
    const size_t sources = in.U16();
    const IpAddress group = address();
    in.Skip(sources * address_bytes + 4 * extra_words);
    if (in.Overran()) break;
    if (record < kIsInclude || record > kAllow || (record == kAllow && sources == 0)) continue;
    message.changes.push_back(
        {group, sources != 0 || record == kIsExclude || record == kToExclude});
  }
  return message;
}

}  // namespace flowtier
