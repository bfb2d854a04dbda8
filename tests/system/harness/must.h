// Ends the running test when a step that it depends on fails, from however deep a helper.
//
// It throws, so on another thread it needs a std::future to carry the failure back.

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_MUST_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_MUST_H_

#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace flowtier {

// A place in the source; by default, the caller's.
struct Caller {
  explicit Caller(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file(file), line(line) {}

  const char* file;
  int line;
};

void Must(const absl::Status& status, Caller caller = Caller());

template <typename T>
T Must(absl::StatusOr<T> result, Caller caller = Caller()) {
  Must(result.status(), caller);
  return *std::move(result);
}

// Waits until `condition` holds. `what` says it in words, for the failure.
void Eventually(absl::string_view what, absl::FunctionRef<bool()> condition,
                Caller caller = Caller());

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_MUST_H_
