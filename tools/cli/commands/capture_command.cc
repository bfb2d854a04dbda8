// `flowtier capture`: a port's frames, as a file for tcpdump or Wireshark.

#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <future>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "datapath/base/clock.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/pcap_file.h"
#include "tools/cli/commands/progress.h"
#include "tools/os/interrupt.h"

namespace flowtier::cli {
namespace {

// After Ctrl-C, for a daemon that hangs or a pipe that nobody reads.
constexpr absl::Duration kLongestEnding = absl::Seconds(5);

absl::StatusOr<v1::CaptureRequest> RequestFor(const std::string& port, const std::string& match,
                                              const CaptureFlags& flags) {
  ASSIGN_OR_RETURN(const RuleFilter filter, ParseRuleFilter(match));
  if (filter != RuleFilter{.match = filter.match}) {
    return absl::InvalidArgumentError("a frame has only fields: no table, priority or cookie");
  }
  v1::CaptureRequest request;
  request.set_port(port);
  *request.mutable_match() = EncodeMatch(filter.match);
  if (flags.direction != "both") {
    request.set_direction(flags.direction == "in" ? v1::DIRECTION_IN : v1::DIRECTION_OUT);
  }
  request.set_max_length(flags.snap_length);
  return request;
}

// Frames come late, so it goes by the daemon's clock: it has all from before its end, and no more.
class Recording {
 public:
  explicit Recording(const CaptureFlags& flags) : flags_(flags) {}

  // CANCELLED once it is complete.
  absl::Status Add(const v1::CaptureResponse& reply) {
    const absl::Time sent = absl::FromUnixNanos(reply.time_ns());
    if (!file_) RETURN_IF_ERROR(Begin(sent));
    daemon_ahead_ = std::max(daemon_ahead_, sent - MonotonicNow());
    if (interrupt_.HasBeenNotified()) end_ = std::min(end_, interrupted_ + daemon_ahead_);

    complete_ = reply.frames().empty() && sent >= end_;
    for (const v1::CapturedFrame& frame : reply.frames()) {
      complete_ = absl::FromUnixNanos(frame.time_ns()) > end_;
      if (complete_) break;
      file_->Add(frame);
      complete_ = ++frames_ == flags_.count;
      if (complete_) break;
    }
    lost_ = reply.lost();
    if (progress_) progress_->Say(Counts());
    const absl::Status written = file_->Flush();
    if (!written.ok()) complete_ = absl::IsCancelled(written);
    return complete_ ? absl::CancelledError() : written;
  }

  // Once, from any thread. The margin is for the error in what it knows of the daemon's clock.
  void Interrupt() {
    interrupted_ = MonotonicNow() + absl::Milliseconds(20);
    interrupt_.Notify();
  }

  bool Complete() const { return complete_; }

  void Report() {
    progress_.reset();
    if (file_) PrintDiagnostic(Counts());
    if (lost_ != 0) PrintDiagnostic("a narrower MATCH, or --snap-length, would lose fewer");
  }

 private:
  // Not earlier, so that a mistyped command leaves an old file as it is.
  absl::Status Begin(absl::Time start) {
    ASSIGN_OR_RETURN(file_, PcapFile::Create(flags_.path));
    if (flags_.duration) end_ = start + absl::Seconds(*flags_.duration);
    PrintDiagnostic("capturing; Ctrl-C ends it");
    if (flags_.path != "-") progress_.emplace();  // A pipe's reader may print to the terminal.
    return absl::OkStatus();
  }

  std::string Counts() const { return absl::StrCat("frames: ", frames_, ", lost: ", lost_); }

  const CaptureFlags& flags_;
  std::optional<PcapFile> file_;
  std::optional<Progress> progress_;
  uint64_t frames_ = 0;
  uint64_t lost_ = 0;
  absl::Notification interrupt_;
  absl::Time interrupted_;
  absl::Duration daemon_ahead_ = -absl::InfiniteDuration();
  absl::Time end_ = absl::InfiniteFuture();
  bool complete_ = false;
};

}  // namespace

absl::Status Capture(const Context& context, const std::string& port, const std::string& match,
                     const CaptureFlags& flags) {
  if (flags.path == "-" && isatty(STDOUT_FILENO) != 0) {
    return absl::InvalidArgumentError(
        "a capture is not for a terminal; pipe it to `tcpdump -nr -`, or give -w a file");
  }
  ASSIGN_OR_RETURN(const v1::CaptureRequest request, RequestFor(port, match, flags));
  Recording recording(flags);
  absl::Status status;
  os::RunInterruptibly([&] {
    auto call = std::async(std::launch::async, [&] {
      return context.client.Capture(request, std::bind_front(&Recording::Add, &recording));
    });
    const auto ends_within = [&](absl::Duration time) {
      return call.wait_for(absl::ToChronoMilliseconds(time)) == std::future_status::ready;
    };
    while (!ends_within(absl::Milliseconds(20)) && os::CheckInterrupt().ok()) continue;
    recording.Interrupt();
    if (!ends_within(kLongestEnding)) {
      PrintDiagnostic("the daemon or the output is stuck, so the last frames are missing");
      std::_Exit(EXIT_FAILURE);
    }
    return status = call.get();
  }).IgnoreError();
  recording.Report();
  if (recording.Complete()) return absl::OkStatus();
  return status.ok() || absl::IsCancelled(status) ? absl::UnavailableError("the daemon has stopped")
                                                  : status;
}

}  // namespace flowtier::cli
