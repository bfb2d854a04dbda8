// The spelling of runs of a field's bits, such as reg0[0..15], in and out.

#ifndef FLOWTIER_DATAPATH_TEXT_SLICES_H_
#define FLOWTIER_DATAPATH_TEXT_SLICES_H_

#include <string>

#include "absl/status/statusor.h"
#include "datapath/model/match.h"

namespace flowtier::text {

// "VALUE->TARGET".
struct Assignment {
  absl::string_view value;
  absl::string_view target;
};

absl::StatusOr<Assignment> SplitAssignment(absl::string_view text);

// The field that an action names.
absl::StatusOr<const FieldInfo*> FindTarget(absl::string_view name);

// Whether it is meant as one, rather than as a value or a port.
bool NamesSlice(absl::string_view text);

// "FIELD", "FIELD[]", "FIELD[BIT]" or "FIELD[FIRST..LAST]".
absl::StatusOr<Slice> ParseSlice(absl::string_view text);
std::string FormatSlice(Slice slice);

// The argument of `load`.
absl::StatusOr<FieldBits> ParseLoadedBits(Assignment load);

}  // namespace flowtier::text

#endif  // FLOWTIER_DATAPATH_TEXT_SLICES_H_
