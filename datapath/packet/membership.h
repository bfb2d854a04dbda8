// Reads the messages of IGMP and MLD, in all their versions.

#ifndef FLOWTIER_DATAPATH_PACKET_MEMBERSHIP_H_
#define FLOWTIER_DATAPATH_PACKET_MEMBERSHIP_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "datapath/model/tunnel.h"

namespace flowtier {

struct MembershipMessage {
  // Only a general query counts, since one for a single group asks no other's members to report.
  enum class Kind : uint8_t { kOther, kQuery, kReport };

  // Sources are left out: a host that wants any of a group's gets them all.
  struct Change {
    IpAddress group;
    bool joins;

    friend bool operator==(const Change&, const Change&) = default;
  };

  // From IGMP's or ICMPv6's header on. Of one that is cut short, it reads as much as there is.
  static MembershipMessage Read(absl::Span<const uint8_t> bytes, bool ipv6);
  static Kind KindOf(uint8_t type, bool ipv6);

  Kind kind = Kind::kOther;
  std::vector<Change> changes;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_PACKET_MEMBERSHIP_H_
