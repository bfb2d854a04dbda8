// The demo's output: headings, prose and aligned tables, in colour only on a terminal.

#ifndef FLOWTIER_TOOLS_DEMO_CONSOLE_H_
#define FLOWTIER_TOOLS_DEMO_CONSOLE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace flowtier::demo {

enum class Align : uint8_t { kLeft, kRight };

struct Column {
  std::string title;
  Align align = Align::kLeft;
  size_t width = 0;  // At least this, and at least the title's.
};

using Row = std::vector<std::string>;

// Each of these flushes, so that a pipe shows progress too.
void PrintHeading(absl::string_view text);
void PrintText(absl::string_view text);  // Indents every line.

// A table whose rows come one at a time.
void PrintTitles(const std::vector<Column>& columns);
void PrintRow(const std::vector<Column>& columns, const Row& row);

// A whole table, with the columns widened to fit.
void PrintTable(std::vector<Column> columns, const std::vector<Row>& rows);

std::string FormatCount(uint64_t count);      // "1,234,567"
std::string FormatBytes(uint64_t bytes);      // "1.2 MB"
std::string FormatTime(absl::Duration time);  // "0.042 ms"

}  // namespace flowtier::demo

#endif  // FLOWTIER_TOOLS_DEMO_CONSOLE_H_
