// Early returns for absl::Status and absl::StatusOr.

#ifndef FLOWTIER_DATAPATH_BASE_STATUS_MACROS_H_
#define FLOWTIER_DATAPATH_BASE_STATUS_MACROS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                                               \
  do {                                                                            \
    if (absl::Status ft_status = (expression); !ft_status.ok()) return ft_status; \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): the target may be a declaration.
#define ASSIGN_OR_RETURN(target, expression) \
  FT_ASSIGN_OR_RETURN(FT_CONCAT(ft_result_, __LINE__), target, expression)
#define FT_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                           \
  if (!result.ok()) return std::move(result).status();  \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define FT_CONCAT(a, b) FT_PASTE(a, b)
#define FT_PASTE(a, b) a##b

namespace flowtier {

// Puts "`context`: " before an error's message. The code and payloads stay.
inline absl::Status WithContext(const absl::Status& status, absl::string_view context) {
  if (status.ok()) return status;
  absl::Status result(status.code(), absl::StrCat(context, ": ", status.message()));
  status.ForEachPayload(
      [&](absl::string_view url, const absl::Cord& payload) { result.SetPayload(url, payload); });
  return result;
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_STATUS_MACROS_H_
