// Boxed: an optional value that is kept out of line, for one that is large and seldom there. It
// cannot be changed, so copies share it.

#ifndef FLOWTIER_DATAPATH_BASE_BOXED_H_
#define FLOWTIER_DATAPATH_BASE_BOXED_H_

#include <memory>
#include <utility>

namespace flowtier {

template <typename T>
class Boxed {
 public:
  Boxed() = default;
  explicit Boxed(T value) : value_(std::make_shared<const T>(std::move(value))) {}
  explicit Boxed(std::shared_ptr<const T> value) : value_(std::move(value)) {}

  explicit operator bool() const { return value_ != nullptr; }
  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }

  // Its value, or else T's default.
  const T& OrDefault() const {
    static const T* const kDefault = new T();
    return value_ != nullptr ? *value_ : *kDefault;
  }

  friend bool operator==(const Boxed& a, const Boxed& b) {
    return a.value_ == b.value_ || (a && b && *a == *b);
  }

 private:
  std::shared_ptr<const T> value_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_BASE_BOXED_H_
