#include "tests/system/harness/stream.h"

#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

constexpr uint32_t kWindow = 32;
constexpr uint32_t kMaxFrames = 5'000'000;

}  // namespace

Stream::Stream(const Host& from, const Host& to, uint16_t flows)
    : arrived_(std::async(std::launch::async, &Stream::Run, this, std::cref(from), std::cref(to),
                          flows)) {}

std::vector<Frame> Stream::Stop() {
  stopping_ = true;
  return Must(arrived_.get());
}

absl::StatusOr<std::vector<Frame>> Stream::Run(const Host& from, const Host& to, uint16_t flows) {
  std::vector<Frame> arrived;
  while (true) {
    const bool sending = !stopping_ && next_ < kMaxFrames;
    if (sending && next_ < arrived.size() + kWindow) {
      const uint32_t number = next_++;
      RETURN_IF_ERROR(from.socket().Send(
          Numbered({.dst_port = static_cast<uint16_t>(number % flows)}, number)));
    } else if (arrived.size() < next_) {
      absl::StatusOr<Frame> frame = to.socket().Receive();
      if (!frame.ok()) {
        return absl::DataLossError(
            absl::StrCat("only ", arrived.size(), " of ", next_.load(), " frames arrived"));
      }
      arrived.push_back(*std::move(frame));
    } else {
      return arrived;
    }
  }
}

}  // namespace flowtier
