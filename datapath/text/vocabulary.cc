#include "datapath/text/vocabulary.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "datapath/text/words.h"

namespace flowtier::text {
namespace {

// Open vSwitch's names, for telling a missing feature from a typo. These lists are read only for a
// name that flowtier lacks, so one that it gains may stay here. A final '*' stands for any ending.
constexpr absl::string_view kOpenVswitchFields =
    "actset_output ipv6_label mpls mplsm mpls_* nd_reserved "
    "nd_options_type "
    "nsh_* nsi nsp nshc* out_group packet_type pkt_mark recirc_id skb_priority tun_* "
    "ERICOXM_* NXOXM_* ONFOXM_ET_ACTSET_OUTPUT NXM_NX_IPV6_LABEL NXM_NX_MPLS_TTL "
    "NXM_NX_PKT_MARK NXM_NX_RECIRC_ID NXM_NX_TUN_* OXM_OF_ACTSET_OUTPUT OXM_OF_IPV6_FLABEL "
    "OXM_OF_MPLS_* OXM_OF_PACKET_TYPE";

constexpr absl::string_view kOpenVswitchActions =
    "apply_actions debug_recirc debug_slow dec_mpls_ttl dec_nsh_ttl decap delete_field encap exit "
    "fin_timeout multipath nat output_reg pop_mpls push_mpls set_mpls_label set_mpls_tc "
    "set_mpls_ttl table";

bool IsListed(absl::string_view name, absl::string_view list) {
  for (absl::string_view entry : absl::StrSplit(list, ' ')) {
    const bool is_prefix = absl::ConsumeSuffix(&entry, "*");
    if (is_prefix ? absl::StartsWithIgnoreCase(name, entry) : Is(name, entry)) return true;
  }
  return false;
}

}  // namespace

bool IsTos(absl::string_view name) { return Is(name, "nw_tos") || Is(name, "NXM_OF_IP_TOS"); }

bool IsUnsupportedAction(absl::string_view name) { return IsListed(name, kOpenVswitchActions); }

absl::Status NoSuchField(absl::string_view name, std::vector<absl::string_view> keywords) {
  if (IsListed(name, kOpenVswitchFields)) {
    return Invalid("the Open vSwitch field ", Quoted(name), " is not supported");
  }
  keywords.push_back("nw_tos");
  for (const FieldInfo& field : AllFields()) {
    for (const absl::string_view each : field.Names()) keywords.push_back(each);
  }
  return Invalid("unknown field ", Quoted(name), Suggestion(name, keywords));
}

}  // namespace flowtier::text
