// Quota: a fixed amount of something, which calls borrow from. Thread-safe.

#ifndef FLOWTIER_CONTROLLER_API_QUOTA_H_
#define FLOWTIER_CONTROLLER_API_QUOTA_H_

#include <atomic>
#include <cstdint>

namespace flowtier {

class Quota {
 public:
  // What one call has borrowed, until it is destroyed.
  class Loan {
   public:
    explicit Loan(Quota& quota) : quota_(quota) {}
    Loan(const Loan&) = delete;
    ~Loan() { quota_.left_ += amount_; }

    // If there is not that much left, it returns false and the call should end.
    bool Take(int64_t amount) {
      amount_ += amount;
      return (quota_.left_ -= amount) >= 0;
    }

   private:
    Quota& quota_;
    int64_t amount_ = 0;
  };

  explicit Quota(int64_t amount) : left_(amount) {}

 private:
  std::atomic<int64_t> left_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_API_QUOTA_H_
