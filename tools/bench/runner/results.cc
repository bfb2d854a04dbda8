#include "tools/bench/runner/results.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace flowtier::bench {
namespace {

std::optional<Row::Ratio> RatioOf(const Entry& entry, const Entry* baseline, size_t figure) {
  if (baseline == nullptr || baseline == &entry) return std::nullopt;
  std::vector<double> ratios;
  for (size_t round = 0; round < entry.samples.size(); ++round) {
    const double base = baseline->samples[round].figures[figure].value;
    if (base == 0) return std::nullopt;
    ratios.push_back(entry.samples[round].figures[figure].value / base);
  }
  return Row::Ratio{baseline->name, SpreadOf(std::move(ratios))};
}

Row RowOf(const Entry& entry, size_t figure) {
  const Figure& first = entry.samples[0].figures[figure];
  Row row = {&entry, first.name, first.unit};
  row.caveat = entry.samples[0].caveat;
  std::vector<double> values;
  for (const Sample& sample : entry.samples) {
    values.push_back(sample.figures[figure].value);
    row.lost += sample.lost;
    if (row.failures == 0) row.first_failure = sample.first_failure;
    row.failures += sample.failures;
    row.generator_limited |= sample.generator_limited;
    row.tiers += sample.tiers;
    row.cores += sample.cores / entry.samples.size();
  }
  row.value = SpreadOf(std::move(values));
  return row;
}

}  // namespace

std::vector<Row> Outcome::Rows() const {
  std::vector<const Entry*> ran;
  for (const Entry& entry : entries) {
    if (entry.skipped.empty()) ran.push_back(&entry);
  }
  std::vector<Row> rows;
  for (size_t figure = 0; !ran.empty() && figure < ran[0]->samples[0].figures.size(); ++figure) {
    for (const Entry* entry : ran) {
      Row& row = rows.emplace_back(RowOf(*entry, figure));
      row.ratio = RatioOf(*entry, ran[0], figure);
      const auto ovs = std::ranges::find_if(ran, [&](const Entry* other) {
        return absl::StartsWith(other->subject, "ovs-") && other->width == entry->width;
      });
      if (ovs != ran.end() && ovs != ran.begin()) row.to_ovs = RatioOf(*entry, *ovs, figure);
    }
  }
  for (const Entry& entry : entries) {
    if (!entry.skipped.empty()) rows.push_back({&entry});
  }
  return rows;
}

absl::Status Outcome::Check() const {
  for (const Row& row : Rows()) {
    if (!row.entry->failed && row.failures == 0) continue;
    const std::string why =
        row.entry->failed
            ? row.entry->skipped
            : absl::StrCat(row.failures, " of its exchanges. The first: ", row.first_failure);
    return absl::UnknownError(
        absl::StrCat(row.entry->name, " failed in ", scenario.Title(), ": ", why));
  }
  return absl::OkStatus();
}

}  // namespace flowtier::bench
