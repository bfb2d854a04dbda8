#include "tools/cli/commands/progress.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "absl/strings/str_cat.h"
#include "datapath/base/clock.h"

namespace flowtier::cli {

Progress::Progress(std::string line) : line_(std::move(line)) {
  if (isatty(STDERR_FILENO) != 0) thread_ = std::thread(&Progress::Draw, this);
}

Progress::~Progress() {
  done_.Notify();
  if (thread_.joinable()) thread_.join();
}

void Progress::Say(std::string line) {
  const MutexLock lock(mutex_);
  line_ = std::move(line);
}

void Progress::Draw() {
  const absl::Time start = MonotonicNow();
  bool drawn = false;
  while (!done_.WaitForNotificationWithTimeout(absl::Milliseconds(drawn ? 200 : 500))) {
    const MutexLock lock(mutex_);
    if (line_.empty()) continue;
    std::fprintf(stderr, "\r%s (%.0f s)\x1b[K", line_.c_str(),
                 absl::ToDoubleSeconds(MonotonicNow() - start));
    drawn = true;
  }
  if (drawn) std::fputs("\r\x1b[K", stderr);
}

// A pipe's reader may print to the terminal too.
PrintingProgress::PrintingProgress() {
  struct stat output;
  if (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode)) progress_.emplace("listing");
}

void PrintingProgress::Count() {
  if (++count_ % 4096 == 0 && progress_) progress_->Say(absl::StrCat("written ", count_));
}

absl::StatusOr<v1::WriteResponse> WriteWithProgress(const Client& client,
                                                    const v1::WriteRequest& request, size_t count,
                                                    Client::UpdateMaker make) {
  Progress progress;
  return client.Write(request, count, [&](size_t index, v1::Update& update) {
    if (index % 4096 == 0) progress.Say(absl::StrCat("sent ", index, " of ", count));
    if (index + 1 == count) progress.Say(absl::StrCat("the daemon is applying all ", count));
    make(index, update);
  });
}

}  // namespace flowtier::cli
