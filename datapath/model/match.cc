#include "datapath/model/match.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "datapath/base/recent.h"

namespace flowtier {
namespace {

// `match` is a Match or a MetadataMatch. False if that had other values in some of those bits.
bool AddBits(const FieldBits& term, auto& match) {
  const FieldInfo& field = Describe(term.field);
  const FieldValue value = field.Get(match.value);
  const FieldValue mask = field.Get(match.mask);
  field.Set(match.value, value | (term.value & term.mask));
  field.Set(match.mask, mask | term.mask);
  return ((value ^ term.value) & mask & term.mask) == 0;
}

absl::Status AddTerm(const FieldBits& term, Match& match, MetadataMatch& metadata) {
  const FieldInfo& field = Describe(term.field);
  if (term.value > field.AllOnes() || term.mask > field.AllOnes()) {
    return absl::InvalidArgumentError(
        absl::StrCat(field.name, " is out of range: it has ", field.bits, " bits"));
  }
  if (!field.maskable && term.mask != 0 && term.mask != field.AllOnes()) {
    return absl::InvalidArgumentError(absl::StrCat(field.name, " cannot be masked"));
  }
  if (!(field.IsMetadata() ? AddBits(term, metadata) : AddBits(term, match))) {
    return absl::InvalidArgumentError(
        absl::StrCat(field.name, " contradicts an earlier part of the match"));
  }
  return absl::OkStatus();
}

absl::Status CheckPrerequisite(const FieldBits& term, const Match& match) {
  const FieldInfo& field = Describe(term.field);
  if (term.mask == 0) return absl::OkStatus();
  if (!match.Implies(field.prerequisite)) {
    return absl::InvalidArgumentError(
        absl::StrCat(field.name, " needs ", PrerequisiteText(field.prerequisite), " in the match"));
  }
  const bool icmp =
      field.prerequisite == Prerequisite::kIcmp || field.prerequisite == Prerequisite::kIcmpv6;
  const bool transport = field.category == Category::kTransport && !icmp;
  if (transport && (match.value.ip_frag & FT_FRAG_LATER) != 0) {
    return absl::InvalidArgumentError(absl::StrCat("a later fragment has no ", field.name));
  }
  return absl::OkStatus();
}

// Most fields lie in words that a mask has nothing of, which is quick to see.
bool LeavesOut(const auto& mask, const FieldInfo& field) {
  return (mask.words[field.offset / 8] | mask.words[(field.offset + field.size - 1) / 8]) == 0;
}

}  // namespace

absl::Status CheckMatchable(const FieldBits& term) {
  const bool exact_vid =
      term.field == Field::kVlanVid && term.mask == Describe(term.field).AllOnes();
  if (!exact_vid || term.value == 0 || term.value >= FT_VLAN_PRESENT) return absl::OkStatus();
  const int id = static_cast<int>(term.value);
  return absl::InvalidArgumentError(absl::StrCat(
      "no frame has this vlan_vid, which includes 0x1000 for the tag; write dl_vlan=", id,
      " or vlan_vid=", id | FT_VLAN_PRESENT));
}

absl::StatusOr<Match> Match::FromTerms(absl::Span<const FieldBits> terms, size_t* bad_term) {
  Match match;
  MetadataMatch metadata;
  for (const bool adding : {true, false}) {
    for (size_t i = 0; i < terms.size(); ++i) {
      absl::Status status =
          adding ? AddTerm(terms[i], match, metadata) : CheckPrerequisite(terms[i], match);
      if (status.ok()) continue;
      if (bad_term != nullptr) *bad_term = i;
      return status;
    }
  }
  // It is larger than the rest of a rule, and a pipeline's rules have few between them.
  if (metadata.mask.Any()) {
    uint64_t hash = 0;
    for (const auto& [field, value, mask] : terms) {
      if (Describe(field).IsMetadata())
        hash += ft_mix(ft_mix(static_cast<uint64_t>(field), absl::Uint128Low64(value)), 0);
    }
    match.metadata = Boxed<MetadataMatch>(ShareWithRecent(std::move(metadata), hash));
  }
  return match;
}

void Match::Add(const FieldBits& term) {
  if (!Describe(term.field).IsMetadata()) {
    AddBits(term, *this);
  } else if (term.mask != 0) {
    MetadataMatch more = metadata.OrDefault();
    AddBits(term, more);
    metadata = Boxed(more);
  }
}

std::vector<FieldBits> MetadataMatch::Terms() const {
  std::vector<FieldBits> terms;
  for (const FieldInfo& field : MetadataFields()) {
    if (field.IsRunOfRegisters() || LeavesOut(mask, field)) continue;
    if (const FieldValue bits = field.Get(mask); bits != 0)
      terms.push_back({field.id, field.Get(value), bits});
  }
  return terms;
}

std::vector<FieldBits> Match::Terms() const {
  std::vector<FieldBits> terms;
  terms.reserve(8);
  FlowKey left = mask;
  for (const FieldInfo& field : HeaderFields()) {
    if (LeavesOut(left, field)) continue;
    const FieldValue bits = field.Get(left);
    if (bits == 0 || !Implies(field.prerequisite)) continue;
    terms.push_back({field.id, field.Get(value), bits});
    field.Set(left, 0);
  }
  if (metadata) std::ranges::copy(metadata->Terms(), std::back_inserter(terms));
  return terms;
}

}  // namespace flowtier
