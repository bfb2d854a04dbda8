#include "controller/frontend/grpc/quota.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "datapath/base/clock.h"

namespace flowtier {

Quota::Loan::Loan(Quota& quota, std::function<void()> cancel)
    : quota_(quota), cancel_(std::move(cancel)) {
  const MutexLock lock(quota_.mutex_);
  place_ = quota_.loans_.insert(quota_.loans_.end(), this);
}

Quota::Loan::~Loan() {
  const MutexLock lock(quota_.mutex_);
  quota_.TakeBack(*this);
  quota_.loans_.erase(place_);
}

bool Quota::Loan::Take(Amount amount) {
  const MutexLock lock(quota_.mutex_);
  if (!quota_.MakeRoom(amount)) return false;
  quota_.left_ = {quota_.left_.streams - amount.streams, quota_.left_.bytes - amount.bytes};
  held_ = {held_.streams + amount.streams, held_.bytes + amount.bytes};
  return true;
}

void Quota::Loan::ReturnBytes() {
  const MutexLock lock(quota_.mutex_);
  quota_.left_.bytes += std::exchange(held_.bytes, 0);
}

void Quota::Loan::AwaitClientForGood() { waiting_since_ = absl::ToUnixNanos(MonotonicNow()); }

bool Quota::Loan::AwaitClient(absl::FunctionRef<bool()> transfer) {
  AwaitClientForGood();
  const bool result = transfer();
  waiting_since_ = kNotWaiting;
  return result;
}

void Quota::TakeBack(Loan& loan) {
  left_.streams += std::exchange(loan.held_.streams, 0);
  left_.bytes += std::exchange(loan.held_.bytes, 0);
}

// Cancels the calls that have been stalled longest, but none unless that is enough.
bool Quota::MakeRoom(Amount wanted) {
  Amount lacking = {wanted.streams - left_.streams, wanted.bytes - left_.bytes};
  const auto enough = [&] { return lacking.streams <= 0 && lacking.bytes <= 0; };
  if (enough()) return true;

  const int64_t stalled_if_before = absl::ToUnixNanos(MonotonicNow() - patience_);
  std::vector<std::pair<int64_t, Loan*>> stalled;
  for (Loan* loan : loans_) {
    const int64_t since = loan->waiting_since_;
    if (since <= stalled_if_before) stalled.emplace_back(since, loan);
  }
  std::ranges::sort(stalled);
  std::vector<Loan*> victims;
  for (const auto& [since, loan] : stalled) {
    const Amount held = loan->held_;
    const bool helps =
        (lacking.streams > 0 && held.streams > 0) || (lacking.bytes > 0 && held.bytes > 0);
    if (!helps) continue;
    lacking = {lacking.streams - held.streams, lacking.bytes - held.bytes};
    victims.push_back(loan);
  }
  if (!enough()) return false;
  for (Loan* loan : victims) {
    loan->cancel_();
    TakeBack(*loan);
  }
  return true;
}

}  // namespace flowtier
