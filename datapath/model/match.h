// Match: the set of packets whose key has certain values in certain bits.

#ifndef FLOWTIER_DATAPATH_MODEL_MATCH_H_
#define FLOWTIER_DATAPATH_MODEL_MATCH_H_

#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "datapath/base/boxed.h"
#include "datapath/model/field.h"
#include "datapath/model/key.h"

namespace flowtier {

// Some bits of one field. `value` has no bit outside `mask`.
struct FieldBits {
  Field field;
  FieldValue value;
  FieldValue mask;

  friend bool operator==(const FieldBits&, const FieldBits&) = default;
};

struct MetadataMatch {
  MetadataKey value;
  MetadataKey mask;

  bool Matches(const MetadataKey& key) const { return key.Agrees(value, mask); }

  // A field for each of the mask's, with reg0 to reg15 for the registers.
  std::vector<FieldBits> Terms() const;

  friend bool operator==(const MetadataMatch&, const MetadataMatch&) = default;
};

// Refuses a term that is within range but surely a slip, since no frame has that value.
absl::Status CheckMatchable(const FieldBits& term);

struct Match {
  FlowKey value;  // Has no bit outside `mask`.
  FlowKey mask;
  Boxed<MetadataMatch> metadata;  // Only if its mask has a bit.

  // Builds a rule's match from terms in any order. Fails if a term is out of range, masks a field
  // that cannot be masked, contradicts another, or lacks its prerequisite; `bad_term` is then set
  // to its index.
  static absl::StatusOr<Match> FromTerms(absl::Span<const FieldBits> terms,
                                         size_t* bad_term = nullptr);

  // The inverse, in the order of the field table. It uses kVlanTci for the tag, and the protocol's
  // own fields rather than kTpSrc and kTpDst. Bits of a flow's match that have no field, such as
  // the inner VLAN tag, are left out.
  std::vector<FieldBits> Terms() const;

  // Adds a term without any check.
  void Add(const FieldBits& term);

  // By the headers alone.
  bool Matches(const FlowKey& key) const { return key.Agrees(value, mask); }

  // Whether every packet that matches also meets the prerequisite.
  bool Implies(Prerequisite prerequisite) const {
    return mask.Covers(DecidingBits(prerequisite)) && Meets(value, prerequisite);
  }

  // Whether every packet that `other` matches is also matched here.
  bool Contains(const Match& other) const {
    if (!other.mask.Covers(mask) || !Matches(other.value)) return false;
    return !metadata || (other.metadata && other.metadata->mask.Covers(metadata->mask) &&
                         metadata->Matches(other.metadata->value));
  }

  friend bool operator==(const Match&, const Match&) = default;

  template <typename H>
  friend H AbslHashValue(H state, const Match& match) {
    return H::combine(std::move(state), match.value, match.mask);
  }
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_MODEL_MATCH_H_
