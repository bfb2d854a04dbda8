// What an API error carries for programs, besides its code: a stable reason, and the index of the
// update at fault. docs/api.md lists the reasons.

#ifndef FLOWTIER_CONTROLLER_CONFIG_ERRORS_H_
#define FLOWTIER_CONTROLLER_CONFIG_ERRORS_H_

#include <optional>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace flowtier {

// Both the payloads' names and those of the trailing metadata.
inline constexpr absl::string_view kReasonKey = "flowtier-reason";
inline constexpr absl::string_view kIndexKey = "flowtier-index";

// Neither changes what an error already has.
inline absl::Status WithReason(absl::Status status, absl::string_view reason) {
  if (!status.GetPayload(kReasonKey)) status.SetPayload(kReasonKey, absl::Cord(reason));
  return status;
}

inline absl::Status WithIndex(absl::Status status, size_t index) {
  if (!status.ok() && !status.GetPayload(kIndexKey)) {
    status.SetPayload(kIndexKey, absl::Cord(absl::StrCat(index)));
  }
  return status;
}

inline std::optional<size_t> IndexOf(const absl::Status& status) {
  const auto text = status.GetPayload(kIndexKey);
  size_t index = 0;
  return text && absl::SimpleAtoi(std::string(*text), &index) ? std::optional(index) : std::nullopt;
}

template <typename... Parts>
absl::Status Error(absl::StatusCode code, absl::string_view reason, const Parts&... message) {
  return WithReason({code, absl::StrCat(message...)}, reason);
}

template <typename... Parts>
absl::Status InvalidError(const Parts&... message) {
  return Error(absl::StatusCode::kInvalidArgument, "INVALID", message...);
}

inline absl::Status NoSuchBridgeError(absl::string_view name) {
  return Error(absl::StatusCode::kNotFound, "NO_SUCH_BRIDGE", "there is no bridge '", name, "'");
}

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_CONFIG_ERRORS_H_
