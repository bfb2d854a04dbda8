// Finds the rules in a file, whichever editor or tool wrote it.

#include <future>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "datapath/text/words.h"

namespace flowtier {
namespace {

using text::Invalid;
using text::Is;

// A long dump has one for each reply: "OFPST_FLOW reply (OF1.3) (xid=0x2): flags=[more]".
bool IsDumpHeader(absl::string_view line) {
  return (absl::StartsWithIgnoreCase(line, "NXST_") ||
          absl::StartsWithIgnoreCase(line, "OFPST_")) &&
         absl::StrContains(line, " reply") && !absl::StrContains(line, "actions");
}

// Takes a line, and returns the text of its rule, which is empty if there is none.
absl::StatusOr<absl::string_view> TakeRule(absl::string_view& rest) {
  ASSIGN_OR_RETURN(absl::string_view line, text::TakeLine(rest));
  if (line.size() > kMaxLineBytes)
    return Invalid("the line is longer than ", kMaxLineBytes, " bytes");
  line = absl::StripAsciiWhitespace(text::StripComment(line));
  if (IsDumpHeader(line)) return absl::string_view();

  // A line for `ovs-ofctl add-flows` may begin with a command.
  const absl::string_view command = line.substr(0, line.find_first_of(" \t,"));
  if (Is(command, "add") && command != line) return line.substr(command.size());
  if (Is(command, "modify") || Is(command, "modify_strict") || Is(command, "delete") ||
      Is(command, "delete_strict")) {
    return Invalid("the Open vSwitch command ", text::Quoted(command),
                   " is not supported: a file only adds and replaces rules");
  }
  return line;
}

absl::StatusOr<std::vector<RuleLine>> ParseLines(absl::string_view text, int line,
                                                 absl::string_view file_name,
                                                 const PortNames& ports) {
  std::vector<RuleLine> rules;
  for (; !text.empty(); ++line) {
    const absl::StatusOr<absl::string_view> found = TakeRule(text);
    if (found.ok() && found->empty()) continue;
    absl::StatusOr<RuleSpec> rule = found.ok() ? ParseRule(*found, ports) : found.status();
    if (!rule.ok()) return WithContext(rule.status(), absl::StrCat(file_name, ":", line));
    rules.push_back({line, *std::move(rule)});
  }
  return rules;
}

}  // namespace

absl::StatusOr<std::vector<ResourceLine>> ParseResourceFile(ResourceKind kind,
                                                            absl::string_view contents,
                                                            absl::string_view file_name,
                                                            const PortNames& ports,
                                                            int first_line) {
  std::vector<std::pair<int, std::string>> texts;
  for (int line = first_line; !contents.empty(); ++line) {
    const absl::StatusOr<absl::string_view> found = TakeRule(contents);
    RETURN_IF_ERROR(WithContext(found.status(), absl::StrCat(file_name, ":", line)));
    // A dump gives each of a meter's bands a line of its own.
    if (kind == ResourceKind::kMeter && !texts.empty() &&
        absl::StartsWithIgnoreCase(*found, "type=")) {
      absl::StrAppend(&texts.back().second, " ", *found);
    } else if (!found->empty()) {
      texts.emplace_back(line, *found);
    }
  }
  std::vector<ResourceLine> resources;
  for (const auto& [line, text] : texts) {
    absl::StatusOr<ResourceSpec> spec = ParseResource(kind, text, ports);
    RETURN_IF_ERROR(WithContext(spec.status(), absl::StrCat(file_name, ":", line)));
    resources.push_back({line, *std::move(spec)});
  }
  return resources;
}

// A long file's second half gets a thread of its own.
absl::StatusOr<std::vector<RuleLine>> ParseRuleFile(absl::string_view contents,
                                                    absl::string_view file_name,
                                                    const PortNames& ports, int first_line) {
  constexpr size_t kLong = 256 << 10;
  if (contents.size() < kLong) return ParseLines(contents, first_line, file_name, ports);
  absl::string_view rest = contents;
  int line = first_line;
  for (; rest.size() > contents.size() / 2; ++line) text::TakeLine(rest).IgnoreError();
  contents.remove_suffix(rest.size());

  auto second = std::async([&] { return ParseLines(rest, line, file_name, ports); });
  ASSIGN_OR_RETURN(std::vector<RuleLine> rules, ParseLines(contents, first_line, file_name, ports));
  ASSIGN_OR_RETURN(std::vector<RuleLine> later, second.get());
  rules.insert(rules.end(), std::move_iterator(later.begin()), std::move_iterator(later.end()));
  return rules;
}

}  // namespace flowtier
