// Splits rule text into items, and words the errors about them.

#ifndef FLOWTIER_DATAPATH_TEXT_WORDS_H_
#define FLOWTIER_DATAPATH_TEXT_WORDS_H_

#include <iterator>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace flowtier::text {

// `key`, `key=value`, `key:value` or `key(value)`. The views point into the text that was read.
struct Item {
  absl::string_view text;  // All of it.
  absl::string_view key;
  absl::string_view value;

  bool IsFlag(absl::string_view name) const;  // It is that word alone.
};

// Reads items that commas or blanks separate, except within quotes or parentheses.
class ItemReader {
 public:
  explicit ItemReader(absl::string_view text) : rest_(text) { SkipSeparators(); }

  bool done() const { return rest_.empty(); }

  // Requires !done(). Fails if a quote or parenthesis is left open.
  absl::StatusOr<Item> Next();

 private:
  void SkipSeparators();

  absl::string_view rest_;
};

// Calls `take` with each item. One of the `prefixes`, such as "bucket=", is an item by itself.
absl::Status ForEachItem(absl::string_view text, const std::vector<absl::string_view>& prefixes,
                         absl::FunctionRef<absl::Status(const Item&)> take);

// Takes a line of a file, whichever editor wrote it: the line may end in LF, CRLF or CR, and begin
// with a byte-order mark. Overlooking a CR would let a comment hide the lines after it. Fails if it
// is not UTF-8 text.
absl::StatusOr<absl::string_view> TakeLine(absl::string_view& rest);

// Refuses a setting that is given twice with different values, since one of them is a slip.
class Settings {
 public:
  absl::Status Note(const Item& item);

 private:
  std::vector<Item> given_;
};

// The line up to its first '#' outside quotes.
absl::string_view StripComment(absl::string_view line);

// Keywords are taken in either letter case.
inline bool Is(absl::string_view word, absl::string_view keyword) {
  return word.size() == keyword.size() && absl::EqualsIgnoreCase(word, keyword);
}

// The entry of `table` whose `name` is `word`, or null.
template <typename Table>
auto Find(const Table& table, absl::string_view word) -> decltype(std::data(table)) {
  for (const auto& entry : table) {
    if (Is(word, entry.name)) return &entry;
  }
  return nullptr;
}

template <typename Table>
void AppendNames(const Table& table, std::vector<absl::string_view>& names) {
  for (const auto& entry : table) names.push_back(entry.name);
}

// The word in quotes, shortened and escaped so that any input is safe to print.
std::string Quoted(absl::string_view word);

// "; did you mean 'tcp'?", or nothing if no candidate is near.
std::string Suggestion(absl::string_view word, const std::vector<absl::string_view>& candidates);

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// For an option that is none of those `known`. It may be one of those that only Open vSwitch has.
absl::Status UnknownOption(absl::string_view option, const std::vector<absl::string_view>& known,
                           const std::vector<absl::string_view>& unsupported = {});

// Puts the offending words before an error's message, unless it quotes them already.
absl::Status Blame(absl::string_view words, absl::Status status);

}  // namespace flowtier::text

#endif  // FLOWTIER_DATAPATH_TEXT_WORDS_H_
