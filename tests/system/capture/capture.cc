#include "tests/system/capture/capture.h"

#include "datapath/text/rule_text.h"
#include "proto/codec.h"

namespace flowtier {

std::string In(const Frame& frame) { return "in " + Hex(frame); }
std::string Out(const Frame& frame) { return "out " + Hex(frame); }

Capture::Capture(const Client& api, const std::string& port, const std::string& match,
                 v1::CaptureRequest request) {
  request.set_port(port);
  *request.mutable_match() = EncodeMatch(Must(ParseRuleFilter(match)).match);
  call_ = std::async(std::launch::async, [this, api, request] {
    return api.Capture(request, [this](const v1::CaptureResponse& reply) {
      const std::lock_guard lock(mutex_);
      frames_.insert(frames_.end(), reply.frames().begin(), reply.frames().end());
      lost_ = reply.lost();
      empty_replies_ += reply.frames().empty() ? 1 : 0;
      return stopping_ ? absl::CancelledError() : absl::OkStatus();
    });
  });
  Eventually("the capture has begun", [&] { return empty_replies_ > 0 || Ended(); });
}

bool Capture::Ended() const {
  return call_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

// A reply or two may already be on their way.
std::vector<v1::CapturedFrame> Capture::TakeFrames() {
  const int before = empty_replies_;
  Eventually("the capture has caught up", [&] { return empty_replies_ >= before + 3 || Ended(); });
  const std::lock_guard lock(mutex_);
  return std::exchange(frames_, {});
}

std::vector<std::string> Capture::Take() {
  std::vector<std::string> seen;
  for (const v1::CapturedFrame& each : TakeFrames()) {
    const Frame frame(each.frame().begin(), each.frame().end());
    seen.push_back(each.direction() == v1::DIRECTION_IN ? In(frame) : Out(frame));
  }
  return seen;
}

absl::Status Capture::Failure() {
  Eventually("the capture has ended", [&] { return Ended(); });
  return call_.get();
}

}  // namespace flowtier
