#include "tools/demo/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

namespace flowtier::demo {
namespace {

constexpr absl::string_view kIndent = "   ";
constexpr absl::string_view kBoldCyan = "1;36";
constexpr absl::string_view kFaint = "2";

std::string Styled(absl::string_view style, absl::string_view text) {
  const char* terminal = std::getenv("TERM");
  const bool colour = isatty(STDOUT_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr &&
                      terminal != nullptr && absl::string_view(terminal) != "dumb";
  return colour ? absl::StrCat("\033[", style, "m", text, "\033[0m") : std::string(text);
}

std::string Aligned(const std::vector<Column>& columns, const Row& row) {
  std::string line;
  for (size_t i = 0; i < row.size(); ++i) {
    const int width = static_cast<int>(std::max(columns[i].width, columns[i].title.size()));
    absl::StrAppendFormat(&line, "%*s  ", columns[i].align == Align::kLeft ? -width : width,
                          row[i]);
  }
  absl::StripTrailingAsciiWhitespace(&line);
  return line;
}

}  // namespace

void PrintHeading(absl::string_view text) {
  std::cout << "\n" << Styled(kBoldCyan, text) << "\n" << std::endl;
}

void PrintText(absl::string_view text) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    std::cout << (line.empty() ? "" : kIndent) << line << std::endl;
  }
}

void PrintTitles(const std::vector<Column>& columns) {
  Row titles;
  for (const Column& column : columns) titles.push_back(column.title);
  PrintText("\n" + Styled(kFaint, Aligned(columns, titles)));
}

void PrintRow(const std::vector<Column>& columns, const Row& row) {
  PrintText(Aligned(columns, row));
}

void PrintTable(std::vector<Column> columns, const std::vector<Row>& rows) {
  for (const Row& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      columns[i].width = std::max(columns[i].width, row[i].size());
    }
  }
  PrintTitles(columns);
  for (const Row& row : rows) PrintRow(columns, row);
}

std::string FormatCount(uint64_t count) {
  if (count < 1000) return absl::StrCat(count);
  return absl::StrFormat("%s,%03d", FormatCount(count / 1000), count % 1000);
}

std::string FormatBytes(uint64_t bytes) {
  if (bytes < 1000) return absl::StrCat(bytes, " B");
  double scaled = static_cast<double>(bytes) / 1000;
  absl::string_view prefixes = "kMGTPE";
  for (; scaled >= 1000; scaled /= 1000) prefixes.remove_prefix(1);
  return absl::StrFormat("%.1f %cB", scaled, prefixes.front());
}

std::string FormatTime(absl::Duration time) {
  return absl::StrFormat("%.3f ms", absl::ToDoubleMilliseconds(time));
}

}  // namespace flowtier::demo
