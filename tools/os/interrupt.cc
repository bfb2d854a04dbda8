#include "tools/os/interrupt.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "absl/time/clock.h"

namespace flowtier::os {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};

std::atomic<bool> interrupted = false;

}  // namespace

absl::Status RunInterruptibly(absl::FunctionRef<absl::Status()> body) {
  struct sigaction catcher = {};
  catcher.sa_handler = [](int) { interrupted = true; };
  catcher.sa_flags = SA_RESTART;
  std::array<struct sigaction, kSignals.size()> previous;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &catcher, &previous[i]);

  const absl::Status outcome = body();

  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous[i], nullptr);
  absl::Status status = CheckInterrupt();
  status.Update(outcome);
  interrupted = false;
  return status;
}

absl::Status CheckInterrupt() {
  return interrupted ? absl::CancelledError("interrupted") : absl::OkStatus();
}

absl::Status Sleep(absl::Duration duration) {
  const absl::Time end = absl::Now() + duration;
  for (; duration > absl::ZeroDuration() && !interrupted; duration = end - absl::Now()) {
    absl::SleepFor(std::min(duration, absl::Milliseconds(200)));
  }
  return CheckInterrupt();
}

}  // namespace flowtier::os
