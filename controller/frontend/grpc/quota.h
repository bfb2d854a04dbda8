// Quota: the streams that may be open at one address, and the memory that they may hold.
// Thread-safe.
//
// A client that has stopped sending or reading keeps what it has only until another call needs it.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_QUOTA_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_QUOTA_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <list>

#include "absl/functional/function_ref.h"
#include "absl/time/time.h"
#include "datapath/base/mutex.h"

namespace flowtier {

class Quota {
 public:
  struct Amount {
    int64_t streams = 0;
    int64_t bytes = 0;
  };

  // What one call has borrowed, until it is destroyed.
  class Loan {
   public:
    // `cancel` must make the call end soon. Any thread may call it.
    Loan(Quota& quota, std::function<void()> cancel);
    Loan(const Loan&) = delete;
    ~Loan();

    // False if that much cannot be had.
    bool Take(Amount amount);
    // Gives the bytes back early.
    void ReturnBytes();

    // Returns what `transfer` does, which waits for the client.
    bool AwaitClient(absl::FunctionRef<bool()> transfer);
    // The call does nothing else from now on.
    void AwaitClientForGood();

   private:
    friend class Quota;
    static constexpr int64_t kNotWaiting = INT64_MAX;

    Quota& quota_;
    const std::function<void()> cancel_;
    std::list<Loan*>::iterator place_;
    Amount held_;                                       // Under the quota's mutex.
    std::atomic<int64_t> waiting_since_ = kNotWaiting;  // In nanoseconds.
  };

  // A call is stalled once it has waited for its client for `patience`.
  Quota(Amount amount, absl::Duration patience) : left_(amount), patience_(patience) {}

 private:
  bool MakeRoom(Amount wanted) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeBack(Loan& loan) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  Amount left_ ABSL_GUARDED_BY(mutex_);
  const absl::Duration patience_;
  std::list<Loan*> loans_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_QUOTA_H_
