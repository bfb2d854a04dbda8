// `flowtier capture`: a port's frames, as a file for tcpdump or Wireshark.

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "datapath/clock.h"
#include "datapath/status_macros.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tools/cli/commands.h"
#include "tools/cli/pcap_file.h"
#include "tools/cli/progress.h"
#include "tools/lab/interrupt.h"

namespace flowtier::cli {
namespace {

// At the end, for the frames that are still on their way from the daemon.
constexpr absl::Duration kLongestDrain = absl::Seconds(1);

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

class Recording {
 public:
  explicit Recording(const CaptureFlags& flags) : flags_(flags) {}

  absl::Status Add(const v1::CaptureResponse& reply) {
    if (!file_) RETURN_IF_ERROR(Begin());
    for (const v1::CapturedFrame& frame : reply.frames()) {
      if (frames_ == flags_.count) break;
      file_->Add(frame);
      ++frames_;
    }
    lost_ = reply.lost();
    RETURN_IF_ERROR(file_->Flush());
    if (progress_) progress_->Say(Counts());

    const absl::Time now = MonotonicNow();
    // An empty reply may have been on its way since before the end, but not the next.
    const bool drained = ending_ && (reply.frames().empty() || now > end_ + kLongestDrain);
    if (!lab::CheckInterrupt().ok()) end_ = std::min(end_, now);
    ending_ = now >= end_;
    complete_ = drained || frames_ == flags_.count;
    return complete_ ? absl::CancelledError() : absl::OkStatus();
  }

  bool Complete() const { return complete_; }

  void Report() {
    progress_.reset();
    if (file_) PrintDiagnostic(Counts());
    if (lost_ != 0) PrintDiagnostic("a narrower MATCH, or --snap-length, would lose fewer");
  }

 private:
  // Not earlier, so that a mistyped command leaves an old file as it is.
  absl::Status Begin() {
    ASSIGN_OR_RETURN(file_, PcapFile::Create(flags_.path));
    if (flags_.duration) end_ = MonotonicNow() + absl::Seconds(*flags_.duration);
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
  absl::Time end_ = absl::InfiniteFuture();
  bool ending_ = false;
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
  lab::RunInterruptibly([&] {
    return status = context.client.Capture(
               request, [&](const v1::CaptureResponse& reply) { return recording.Add(reply); });
  }).IgnoreError();
  recording.Report();
  if (recording.Complete()) return absl::OkStatus();
  return status.ok() || absl::IsCancelled(status) ? absl::UnavailableError("the daemon has stopped")
                                                  : status;
}

}  // namespace flowtier::cli
