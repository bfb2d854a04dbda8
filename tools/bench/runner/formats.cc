#include "tools/bench/runner/formats.h"

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <cmath>
#include <variant>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace flowtier::bench {
namespace {

// With three figures, or more for a large number.
std::string Format(const Spread& spread) {
  const int decimals = spread.median >= 100  ? 0
                       : spread.median >= 10 ? 1
                       : spread.median >= 1  ? 2
                                             : 3;
  return absl::StrFormat("%.*f (%.*f-%.*f)", decimals, spread.median, decimals, spread.min,
                         decimals, spread.max);
}

std::string Format(const std::optional<Row::Ratio>& ratio) {
  return ratio ? absl::StrCat(Format(ratio->spread), " x ", ratio->baseline) : "";
}

std::string LimitOf(const Row& row) {
  if (!row.generator_limited) return row.caveat;
  return row.caveat.empty() ? "generator" : "generator, " + row.caveat;
}

// A row with its scenario, as the programs' formats have it.
using Value = std::variant<std::monostate, std::string, double, bool>;
using Record = std::vector<std::pair<std::string, Value>>;

Record RecordOf(const Report& report, const Scenario& scenario, const Row& row) {
  const Entry& entry = *row.entry;
  const auto text = [](const std::string& words) { return words.empty() ? Value() : words; };
  const auto number = [](double value) { return Value(value); };
  const auto measured = [&](const Value& value) { return entry.skipped.empty() ? value : Value(); };
  Record record = {{"measure", NameOf(scenario.measure)},
                   {"topology", NameOf(scenario.topology)},
                   {"flows", number(scenario.flows)},
                   {"layer", NameOf(scenario.layer)},
                   {"frame_bytes", number(scenario.frame_bytes)},
                   {"traffic", NameOf(scenario.traffic)},
                   {"action", NameOf(scenario.action)},
                   {"tap_offloads", scenario.tap_offloads},
                   {"offered", scenario.offered == 0 ? Value() : number(scenario.offered)},
                   {"classbench", text(scenario.classbench)},
                   {"subject", entry.subject},
                   {"queues", number(entry.width.queues)},
                   {"cores", number(entry.width.cores)},
                   {"skipped", text(entry.skipped)},
                   {"failed", entry.failed},
                   {"emulated", report.emulated},
                   {"figure", text(row.figure)},
                   {"unit", text(row.unit)}};
  const auto add = [&](const std::string& name, const Spread* spread) {
    record.emplace_back(name, spread != nullptr ? spread->median : Value());
    record.emplace_back(name + "_min", spread != nullptr ? spread->min : Value());
    record.emplace_back(name + "_max", spread != nullptr ? spread->max : Value());
  };
  add("value", entry.skipped.empty() ? &row.value : nullptr);
  for (const auto& [name, ratio] : {std::pair("ratio", &row.ratio), {"ovs_ratio", &row.to_ovs}}) {
    add(name, *ratio ? &(*ratio)->spread : nullptr);
    record.emplace_back(absl::StrCat(name, "_baseline"), *ratio ? (*ratio)->baseline : Value());
  }
  record.insert(
      record.end(),
      {{"lost", measured(number(row.lost))},
       {"failures", scenario.HasExchanges() ? measured(number(row.failures)) : Value()},
       {"first_failure", text(row.first_failure)},
       {"generator_limited", measured(row.generator_limited)},
       {"caveat", text(row.caveat)},
       {"busy_cores", measured(row.cores)},
       {"tiers", row.tiers.Total() == 0 ? Value() : row.tiers.FormatShares()},
       {"user_percent",
        row.tiers.by_tier.contains("user") ? number(row.tiers.Percent("user")) : Value()}});
  return record;
}

std::vector<Record> RecordsOf(const Report& report) {
  std::vector<Record> records;
  for (const Outcome& outcome : report.outcomes) {
    for (const Row& row : outcome.Rows())
      records.push_back(RecordOf(report, outcome.scenario, row));
  }
  return records;
}

void Set(google::protobuf::Value& json, const Value& value) {
  json.set_null_value({});
  if (const auto* text = std::get_if<std::string>(&value)) json.set_string_value(*text);
  if (const auto* number = std::get_if<double>(&value)) json.set_number_value(*number);
  if (const auto* flag = std::get_if<bool>(&value)) json.set_bool_value(*flag);
}

std::string CsvCell(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) {
    return absl::StrCat("\"", absl::StrReplaceAll(*text, {{"\"", "\"\""}}), "\"");
  }
  if (const auto* number = std::get_if<double>(&value)) return absl::StrFormat("%.9g", *number);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  return "";
}

}  // namespace

std::vector<std::vector<std::string>> TableOf(const Outcome& outcome) {
  std::vector<std::vector<std::string>> table = {{"SUBJECT", "FIGURE", "MEDIAN (LEAST-MOST)",
                                                  "RATIO", "TO OVS", "CORES", "LOST", "LIMIT",
                                                  "CARRIED BY"}};
  const auto add_failures = [&](std::string cell) {
    if (outcome.scenario.HasExchanges())
      table.back().insert(table.back().end() - 2, std::move(cell));
  };
  add_failures("FAILED");
  for (const Row& row : outcome.Rows()) {
    const Entry& entry = *row.entry;
    if (!entry.skipped.empty()) {
      table.push_back({entry.name, (entry.failed ? "FAILED: " : "skipped: ") + entry.skipped});
      continue;
    }
    table.push_back({entry.name, row.figure, absl::StrCat(Format(row.value), " ", row.unit),
                     Format(row.ratio), Format(row.to_ovs), absl::StrFormat("%.1f", row.cores),
                     absl::StrCat(row.lost), LimitOf(row), row.tiers.FormatShares()});
    add_failures(absl::StrCat(row.failures));
  }
  return table;
}

std::string Preamble(const Report& report) {
  return absl::StrFormat(
      "%s. Medians of %d interleaved rounds of %g s; ratios are taken within each round.%s",
      report.machine, report.rounds, report.seconds,
      report.emulated ? " This machine is emulated, so its rates mean nothing: do not quote them."
                      : "");
}

std::string FormatJson(const Report& report) {
  google::protobuf::Struct root;
  auto& fields = *root.mutable_fields();
  Set(fields["machine"], report.machine);
  Set(fields["rounds"], static_cast<double>(report.rounds));
  Set(fields["seconds"], report.seconds);
  google::protobuf::ListValue& rows = *fields["rows"].mutable_list_value();
  for (const Record& record : RecordsOf(report)) {
    auto& row = *rows.add_values()->mutable_struct_value()->mutable_fields();
    for (const auto& [name, value] : record) Set(row[name], value);
  }
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  std::string json;
  return google::protobuf::util::MessageToJsonString(root, &json, options).ok() ? json : "";
}

std::string FormatCsv(const Report& report) {
  std::string csv;
  for (const Record& record : RecordsOf(report)) {
    std::vector<std::string> names;
    std::vector<std::string> cells;
    for (const auto& [name, value] : record) {
      names.push_back(name);
      cells.push_back(CsvCell(value));
    }
    if (csv.empty()) csv = absl::StrJoin(names, ",") + "\n";
    absl::StrAppend(&csv, absl::StrJoin(cells, ","), "\n");
  }
  return csv;
}

}  // namespace flowtier::bench
