// Parses what follows "actions=".

#ifndef FLOWTIER_DATAPATH_TEXT_ACTION_PARSER_H_
#define FLOWTIER_DATAPATH_TEXT_ACTION_PARSER_H_

#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "datapath/text/rule_text.h"

namespace flowtier::text {

// The text of each action.
using Sources = absl::InlinedVector<absl::string_view, 8>;

// Each action by itself.
absl::StatusOr<Actions> ParseActionList(absl::string_view text, const PortNames& ports,
                                        Sources* sources = nullptr);

// The result is valid for a rule with this match and table.
absl::StatusOr<Actions> ParseActions(absl::string_view text, const Match& match, uint8_t table,
                                     const PortNames& ports);

}  // namespace flowtier::text

#endif  // FLOWTIER_DATAPATH_TEXT_ACTION_PARSER_H_
