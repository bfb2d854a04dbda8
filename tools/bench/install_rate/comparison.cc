#include "tools/bench/install_rate/comparison.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "datapath/base/status_macros.h"
#include "tools/os/interrupt.h"

namespace flowtier::bench::installs {
namespace {

Result Summarize(const std::string& name, const std::vector<Sample>& samples,
                 const std::vector<Sample>& baseline) {
  Result result = {.name = name};
  std::vector<double> rates;
  std::vector<double> ratios;
  for (size_t round = 0; round < samples.size(); ++round) {
    const Sample& sample = samples[round];
    rates.push_back(sample.rate);
    ratios.push_back(sample.rate / baseline[round].rate);
    result.lost += sample.lost;
    result.tiers += sample.tiers;
  }
  result.rate = SpreadOf(std::move(rates));
  result.ratio = SpreadOf(std::move(ratios));
  return result;
}

std::string Format(const Spread& spread) {
  return absl::StrFormat("%5.2f (%.2f-%.2f)", spread.median, spread.min, spread.max);
}

}  // namespace

absl::StatusOr<std::vector<Result>> Compare(const Comparison& comparison, int rounds,
                                            absl::Duration duration) {
  const std::vector<Entrant>& entrants = comparison.entrants;
  std::vector<std::vector<Sample>> samples(entrants.size());
  for (int round = 0; round < rounds; ++round) {
    for (size_t turn = 0; turn < entrants.size(); ++turn) {
      RETURN_IF_ERROR(os::CheckInterrupt());
      const size_t index = (round + turn) % entrants.size();
      const Entrant& entrant = entrants[index];
      absl::StatusOr<Sample> sample = entrant.subject->Measure(duration);
      RETURN_IF_ERROR(WithContext(sample.status(), entrant.name));
      if (sample->rate <= 0) return absl::DataLossError(entrant.name + " forwarded nothing");
      samples[index].push_back(*std::move(sample));
    }
  }
  std::vector<Result> results;
  for (size_t i = 0; i < entrants.size(); ++i) {
    results.push_back(Summarize(entrants[i].name, samples[i], samples.front()));
  }
  return results;
}

std::string FormatResults(const Comparison& comparison, const std::vector<Result>& results) {
  constexpr char kRow[] = "  %-21s  %-19s  %-17s  %11s  %s\n";
  std::string table = absl::StrFormat(kRow, "", " " + comparison.rate_unit, " ratio",
                                      comparison.loss_unit, "carried by");
  for (const Result& result : results) {
    const bool baseline = &result == &results.front();
    absl::StrAppendFormat(&table, kRow, result.name, Format(result.rate),
                          baseline ? " baseline" : Format(result.ratio),
                          std::to_string(result.lost), result.tiers.FormatShares());
  }
  return table;
}

}  // namespace flowtier::bench::installs
