#include "tests/system/harness/must.h"

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "tools/os/wait.h"

namespace flowtier {

void Must(const absl::Status& status, Caller caller) {
  if (status.ok()) return;
  ADD_FAILURE_AT(caller.file, caller.line) << status;
  // Googletest takes this exception to mean that the failure has been reported.
  throw testing::AssertionException(
      {testing::TestPartResult::kFatalFailure, caller.file, caller.line, ""});
}

void Eventually(absl::string_view what, absl::FunctionRef<bool()> condition, Caller caller) {
  if (os::WaitFor(condition)) return;
  Must(absl::DeadlineExceededError(absl::StrCat("still not so: ", what)), caller);
}

}  // namespace flowtier
