// How the CLI prints: tables for people, JSON for programs, and names that cannot drive a terminal.

#ifndef FLOWTIER_TOOLS_CLI_BASE_OUTPUT_H_
#define FLOWTIER_TOOLS_CLI_BASE_OUTPUT_H_

#include <google/protobuf/message.h>

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace flowtier::cli {

// The API carries no other strings.
bool IsUtf8(absl::string_view text);

// With control characters, and bytes that are not UTF-8, as "\x1b".
std::string Printable(absl::string_view text);

// A line on standard output, and one on standard error after the program's name. Both escape it.
void PrintLine(absl::string_view line);
void PrintDiagnostic(absl::string_view line);

// On one line.
absl::StatusOr<std::string> JsonOf(const google::protobuf::Message& message);

absl::Status PrintJson(const google::protobuf::Message& reply);
// For a stream of them.
absl::Status PrintJsonLine(const google::protobuf::Message& reply);

// Prints a list as PrintJson would, some elements at a time. Protobuf takes kilobytes for each
// while it converts them.
class JsonList {
 public:
  using Amend = std::function<void(const google::protobuf::Message& part, std::string& json)>;

  // `reply` gives the type, whose only field is repeated.
  explicit JsonList(const google::protobuf::Message& reply, Amend amend = nullptr);

  absl::Status Add(const google::protobuf::Message& element);
  absl::Status End();

 private:
  absl::Status PrintPart();

  const std::unique_ptr<google::protobuf::Message> part_;
  const google::protobuf::FieldDescriptor* const field_;
  const Amend amend_;
  bool begun_ = false;
};

// Fails if any output so far could not be written.
absl::Status FlushOutput();

// Columns as wide as their contents. An empty cell shows as "-", except at the end of a row.
class Table {
 public:
  using Row = std::vector<std::string>;

  explicit Table(Row headings) { Add(std::move(headings)); }

  void Add(Row row);
  std::vector<std::string> Lines() const;
  void Print() const;

 private:
  std::vector<Row> rows_;
  std::vector<size_t> widths_;
};

}  // namespace flowtier::cli

#endif  // FLOWTIER_TOOLS_CLI_BASE_OUTPUT_H_
