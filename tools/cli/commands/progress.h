// Progress: a line on standard error that says how far long work is. Only a terminal gets it, and
// only once the work has taken half a second.

#ifndef FLOWTIER_TOOLS_CLI_COMMANDS_PROGRESS_H_
#define FLOWTIER_TOOLS_CLI_COMMANDS_PROGRESS_H_

#include <optional>
#include <string>
#include <thread>

#include "absl/synchronization/notification.h"
#include "datapath/base/mutex.h"
#include "tools/client/client.h"

namespace flowtier::cli {

class Progress {
 public:
  explicit Progress(std::string line = "");
  // Leaves no trace.
  ~Progress();

  // The seconds so far are added to it. An empty line shows nothing.
  void Say(std::string line);

 private:
  void Draw();

  Mutex mutex_;
  std::string line_ ABSL_GUARDED_BY(mutex_);
  absl::Notification done_;
  std::thread thread_;
};

// Returns what `call` does.
auto WithProgress(std::string line, auto call) {
  const Progress progress(std::move(line));
  return call();
}

// Counts what a command prints, if that goes to a file.
class PrintingProgress {
 public:
  PrintingProgress();

  void Count();

 private:
  std::optional<Progress> progress_;
  size_t count_ = 0;
};

// Client::Write, which tells how far it is.
absl::StatusOr<v1::WriteResponse> WriteWithProgress(const Client& client,
                                                    const v1::WriteRequest& request, size_t count,
                                                    Client::UpdateMaker make);

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_COMMANDS_PROGRESS_H_
