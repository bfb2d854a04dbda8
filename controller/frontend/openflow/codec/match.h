// Matches in their three forms: OpenFlow 1.0's structure, Nicira's entries, and OXM's.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_MATCH_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_MATCH_H_

#include <vector>

#include "controller/frontend/openflow/codec/fields.h"

namespace flowtier::openflow {

struct MatchEntries {
  std::vector<FieldBits> terms;
  // NXM has a rule's cookie among them.
  uint64_t cookie = 0;
  uint64_t cookie_mask = 0;

  // Checks them as a rule's.
  absl::StatusOr<Match> ToMatch() const;
};

// Bare entries, of NXM or OXM.
absl::StatusOr<MatchEntries> ReadEntries(absl::string_view bytes);
void WriteEntries(Writer& out, absl::Span<const FieldBits> terms, Version version);

// OXM's, with its header and padding.
absl::StatusOr<MatchEntries> ReadOxmMatch(Reader& in);
void WriteOxmMatch(Writer& out, absl::Span<const FieldBits> terms, Version version);

// NXM's with its padding. Its length goes in the 16 bits at `length_at`.
void WriteNxmMatch(Writer& out, absl::Span<const FieldBits> terms, size_t length_at);

// As OpenFlow 1.0 has it, fields without their prerequisite do not count, and a match that has no
// wildcard comes before all others. Writing leaves out what the structure cannot hold.
struct Match10 {
  Match match;
  bool is_exact;
};
Match10 ReadMatch10(Reader& in);
void WriteMatch10(Writer& out, const Match& match);

}  // namespace flowtier::openflow

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OPENFLOW_CODEC_MATCH_H_
