#include "datapath/text/match_parser.h"

#include "datapath/base/status_macros.h"
#include "datapath/text/values.h"
#include "datapath/text/vocabulary.h"

namespace flowtier::text {
namespace {

using enum Field;

// Under some protocols, one field's name stands for another field.
struct Alias {
  Prerequisite under;
  Field written;
  Field meant;
};
constexpr Alias kAliases[] = {
    {Prerequisite::kArp, kIpv4Src, kArpSpa},
    {Prerequisite::kArp, kIpv4Dst, kArpTpa},
    {Prerequisite::kArp, kIpProto, kArpOp},
    {Prerequisite::kIcmp, kTpSrc, kIcmpType},
    {Prerequisite::kIcmp, kTpDst, kIcmpCode},
    {Prerequisite::kIcmpv6, kTpSrc, kIcmpv6Type},
    {Prerequisite::kIcmpv6, kTpDst, kIcmpv6Code},
    {Prerequisite::kIcmpv6, kIcmpType, kIcmpv6Type},
    {Prerequisite::kIcmpv6, kIcmpCode, kIcmpv6Code},
};

absl::StatusOr<FieldBits> ParseVlanId(absl::string_view text) {
  constexpr uint16_t kUntagged = 0xffff;
  if (ParseInteger<uint16_t>(text).value_or(0) == kUntagged) return FieldBits{kVlanTci, 0, 0xffff};
  ASSIGN_OR_RETURN(const FieldValue id, ParseNumber(text, kVlanId.max));
  return kVlanId.Bits(id);
}

absl::StatusOr<FieldBits> ParseVlanPriority(absl::string_view text) {
  ASSIGN_OR_RETURN(const FieldValue priority, ParseNumber(text, kVlanPriority.max));
  return kVlanPriority.Bits(priority);
}

// Names for some bits of a field, with values of their own.
struct View {
  absl::string_view name;
  absl::StatusOr<FieldBits> (*parse)(absl::string_view);
};
constexpr View kViews[] = {
    {"dl_vlan", ParseVlanId},
    {"dl_vlan_pcp", ParseVlanPriority},
    {"nw_tos", ParseTos},
    {"NXM_OF_IP_TOS", ParseTos},
};

absl::StatusOr<FieldBits> ParseTerm(const FieldInfo& field, absl::string_view text,
                                    const PortNames& ports) {
  // Text need not ask for the tag separately, as the API must.
  if (field.id == kVlanPcp) return ParseVlanPriority(text);
  ASSIGN_OR_RETURN(const FieldBits bits, ParseBits(field, text, ports));
  RETURN_IF_ERROR(CheckMatchable(bits));
  return bits;
}

}  // namespace

absl::StatusOr<bool> MatchParser::Add(const Item& item) {
  const Protocol* protocol = Find(kProtocols, item.key);
  if (protocol != nullptr || Is(item.key, "eth")) {
    if (item.text != item.key) return Invalid(item.key, " takes no value");
    if (protocol == nullptr) return true;  // Every packet is Ethernet.
    AddExact(kEthType, protocol->eth_type, item);
    if (protocol->ip_proto != 0) AddExact(kIpProto, protocol->ip_proto, item);
    return true;
  }

  const View* view = Find(kViews, item.key);
  const FieldInfo* field = FindField(item.key);
  if (view == nullptr && field == nullptr) return false;
  if (item.value == "*") return true;
  ASSIGN_OR_RETURN(const FieldBits bits, view != nullptr ? view->parse(item.value)
                                                         : ParseTerm(*field, item.value, ports_));
  AddBits(bits, item);
  return true;
}

absl::StatusOr<Match> MatchParser::Finish() {
  ResolveAliases();
  size_t bad_term = 0;
  absl::StatusOr<Match> match = Match::FromTerms(terms_, &bad_term);
  if (!match.ok()) return Blame(sources_[bad_term], match.status());
  return match;
}

std::vector<absl::string_view> MatchParser::Keywords() {
  std::vector<absl::string_view> keywords;
  AppendNames(kProtocols, keywords);
  AppendNames(kViews, keywords);
  return keywords;
}

void MatchParser::AddExact(Field field, FieldValue value, const Item& item) {
  AddBits({field, value, Describe(field).AllOnes()}, item);
}

void MatchParser::AddBits(const FieldBits& bits, const Item& item) {
  terms_.push_back(bits);
  sources_.push_back(item.text);
}

// Waits for the whole match, because the protocol may come after the fields that it decides.
void MatchParser::ResolveAliases() {
  FlowKey protocol;
  for (const FieldBits& term : terms_) {
    if (term.field == kEthType || term.field == kIpProto) {
      protocol |= Describe(term.field).Place(term.value);
    }
  }
  for (FieldBits& term : terms_) {
    for (const Alias& alias : kAliases) {
      if (term.field != alias.written || !Meets(protocol, alias.under)) continue;
      term.field = alias.meant;
      if (term.mask == Describe(alias.written).AllOnes())
        term.mask = Describe(alias.meant).AllOnes();
    }
  }
}

}  // namespace flowtier::text
