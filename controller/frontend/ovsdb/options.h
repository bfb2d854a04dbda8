// Options: a column of keys and values, from which a reader takes those that it knows.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_OVSDB_OPTIONS_H_
#define FLOWTIER_CONTROLLER_FRONTEND_OVSDB_OPTIONS_H_

#include <optional>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "controller/frontend/ovsdb/plan.h"

namespace flowtier::ovsdb {

class Options {
 public:
  // The prefix says which row it is, if the remarks are another's.
  Options(const Row& row, const char* column, Remarks& remarks, const std::string& prefix = "")
      : column_(prefix + column), left_(row.Map(column)), remarks_(remarks) {}

  // What has not been taken is not supported.
  ~Options() {
    for (const auto& [key, value] : left_)
      remarks_.unsupported.push_back(absl::StrCat(column_, ":", key));
  }

  std::optional<std::string> Take(const std::string& key) {
    auto entry = left_.extract(key);
    return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
  }

  // Takes it only if it asks for what the switch does anyway.
  void Allow(const std::string& key, absl::string_view value) {
    if (const auto found = left_.find(key); found != left_.end() && found->second == value)
      left_.erase(found);
  }

  // In decimal, or hexadecimal after 0x. Any other is left, and so remarked on.
  template <typename Integer>
  std::optional<Integer> TakeNumber(const std::string& key) {
    const auto found = left_.find(key);
    const std::optional<Integer> number =
        found != left_.end() ? ParseNumber<Integer>(found->second) : std::nullopt;
    if (number) left_.erase(found);
    return number;
  }

  template <typename Integer>
  static std::optional<Integer> ParseNumber(absl::string_view text) {
    uint64_t number = 0;
    const bool parsed = absl::StartsWith(text, "0x") ? absl::SimpleHexAtoi(text, &number)
                                                     : absl::SimpleAtoi(text, &number);
    return parsed && std::in_range<Integer>(number) ? std::optional<Integer>(number) : std::nullopt;
  }

 private:
  const std::string column_;
  StringMap left_;
  Remarks& remarks_;
};

inline void RemarkIfSet(const Row& row, std::initializer_list<const char*> columns,
                        Remarks& remarks, const std::string& prefix = "") {
  for (const char* column : columns) {
    if (row.IsSet(column)) remarks.unsupported.push_back(prefix + column);
  }
}

}  // namespace flowtier::ovsdb

#endif  // FLOWTIER_CONTROLLER_FRONTEND_OVSDB_OPTIONS_H_
