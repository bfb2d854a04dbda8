#include "datapath/text/words.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"

namespace flowtier::text {
namespace {

constexpr size_t kNone = absl::string_view::npos;

bool IsSeparator(char c) { return c == ',' || absl::ascii_isspace(c); }
bool EndsKey(char c) { return IsSeparator(c) || c == '=' || c == ':' || c == '('; }

size_t SkipBlanks(absl::string_view text, size_t at) {
  while (at < text.size() && absl::ascii_isblank(text[at])) ++at;
  return at;
}

// The first place from `at` on, outside quotes and parentheses, whose character passes `ends`. That
// may be the end of the text, or kNone if something is still open there.
size_t Scan(absl::string_view text, size_t at, auto ends) {
  size_t depth = 0;
  bool quoted = false;
  for (; at < text.size(); ++at) {
    const char c = text[at];
    if (quoted) {
      if (c == '\\') ++at;
      quoted = c != '"';
    } else if (depth == 0 && ends(c)) {
      return at;
    } else if (c == '"') {
      quoted = true;
    } else if (c == '(') {
      ++depth;
    } else if (c == ')' && depth > 0) {
      --depth;
    }
  }
  return quoted || depth > 0 ? kNone : text.size();
}

// How many letters must be inserted, removed, replaced or swapped with a neighbour.
size_t EditDistance(absl::string_view a, absl::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above = row;
  std::vector<size_t> two_above = row;
  for (size_t i = 1; i <= a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

bool Item::IsFlag(absl::string_view name) const { return Is(text, name); }

absl::StatusOr<Item> ItemReader::Next() {
  const auto left_open = [&] { return Invalid(Quoted(rest_), ": a '\"' or '(' is never closed"); };
  size_t end = Scan(rest_, 0, EndsKey);
  if (end == kNone) return left_open();
  Item item = {.key = rest_.substr(0, end), .value = rest_.substr(end, 0)};

  const size_t mark = SkipBlanks(rest_, end);
  if (mark < rest_.size() && EndsKey(rest_[mark]) && !IsSeparator(rest_[mark])) {
    const bool enclosed = rest_[mark] == '(';
    const size_t begin = SkipBlanks(rest_, mark + 1);
    end = enclosed ? Scan(rest_, begin, [](char c) { return c == ')'; })
                   : Scan(rest_, begin, IsSeparator);
    if (end == kNone || (enclosed && end == rest_.size())) return left_open();
    item.value = rest_.substr(begin, end - begin);
    if (enclosed) ++end;
  }
  item.text = rest_.substr(0, end);
  rest_.remove_prefix(end);
  SkipSeparators();
  return item;
}

void ItemReader::SkipSeparators() {
  while (!rest_.empty() && IsSeparator(rest_.front())) rest_.remove_prefix(1);
}

absl::StatusOr<absl::string_view> TakeLine(absl::string_view& rest) {
  const auto* end = std::ranges::find_if(rest, [](char c) { return c == '\n' || c == '\r'; });
  absl::string_view line = rest.substr(0, end - rest.begin());
  rest.remove_prefix(line.size());
  absl::ConsumePrefix(&rest, "\r");
  absl::ConsumePrefix(&rest, "\n");
  if (absl::StrContains(line, '\0') || absl::StartsWith(line, "\xff\xfe") ||
      absl::StartsWith(line, "\xfe\xff")) {
    return Invalid("the file is UTF-16 or not text; save it as UTF-8");
  }
  absl::ConsumePrefix(&line, "\xef\xbb\xbf");  // On any line, since files get concatenated.
  return line;
}

absl::Status ForEachItem(absl::string_view text, const std::vector<absl::string_view>& prefixes,
                         absl::FunctionRef<absl::Status(const Item&)> take) {
  for (ItemReader items(text); !items.done();) {
    ASSIGN_OR_RETURN(const Item item, items.Next());
    RETURN_IF_ERROR(Blame(item.text, take(item)));
    if (std::ranges::any_of(prefixes,
                            [&](absl::string_view prefix) { return Is(item.key, prefix); })) {
      items = ItemReader(text.substr(item.value.data() - text.data()));
    }
  }
  return absl::OkStatus();
}

absl::Status Settings::Note(const Item& item) {
  for (const Item& earlier : given_) {
    if (!Is(earlier.key, item.key)) continue;
    if (Is(earlier.value, item.value)) return absl::OkStatus();
    return Invalid("it contradicts ", Quoted(earlier.text));
  }
  given_.push_back(item);
  return absl::OkStatus();
}

absl::string_view StripComment(absl::string_view line) {
  if (!absl::StrContains(line, '#')) return line;
  return line.substr(0, Scan(line, 0, [](char c) { return c == '#'; }));
}

std::string Quoted(absl::string_view word) {
  constexpr size_t kLongest = 100;
  std::string quoted = "'";
  for (const char c : word) {
    if (quoted.size() > kLongest) return quoted + "...'";
    if (absl::ascii_isprint(c)) {
      quoted += c;
    } else {
      quoted += absl::CHexEscape({&c, 1});
    }
  }
  return quoted + "'";
}

std::string Suggestion(absl::string_view word, const std::vector<absl::string_view>& candidates) {
  const size_t limit = word.size() <= 4 ? 1 : 2;
  // Ties go to the alphabet, since candidates may come from a hash table.
  std::pair<size_t, absl::string_view> best = {limit + 1, ""};
  for (const absl::string_view candidate : candidates) {
    if (word.size() > candidate.size() + limit) continue;
    best = std::min(best, {EditDistance(word, candidate), candidate});
  }
  return best.first > limit ? "" : absl::StrCat("; did you mean ", Quoted(best.second), "?");
}

absl::Status UnknownOption(absl::string_view option, const std::vector<absl::string_view>& known,
                           const std::vector<absl::string_view>& unsupported) {
  if (std::ranges::any_of(unsupported, [&](absl::string_view name) { return Is(option, name); })) {
    return Invalid("the Open vSwitch option ", Quoted(option), " is not supported");
  }
  return Invalid("unknown option ", Quoted(option), Suggestion(option, known));
}

absl::Status Blame(absl::string_view words, absl::Status status) {
  // Each level of nesting blames its own words, of which the innermost tell the most.
  constexpr size_t kEnough = 400;
  if (status.ok() || status.message().size() > kEnough) return status;
  const std::string quoted = Quoted(words);
  return absl::StrContains(status.message(), quoted) ? status : WithContext(status, quoted);
}

}  // namespace flowtier::text
