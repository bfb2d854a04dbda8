#include "tools/cli/commands/hops_command.h"

#include <algorithm>
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rule_text.h"
#include "tools/cli/base/output.h"
#include "tools/hops/narrator.h"
#include "tools/os/interrupt.h"

namespace flowtier::cli {
namespace {

using Json = nlohmann::ordered_json;

// A journey has ended once it has been quiet for as long as the programs remember a packet.
constexpr std::chrono::seconds kQuiet(2);

uint64_t BootNanoseconds(std::chrono::seconds ago) {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch() - ago)
      .count();
}

std::string Microseconds(uint64_t nanoseconds) {
  return absl::StrFormat("%.2f", nanoseconds / 1e3);
}

// Shows the first journeys as they end, and the hops of all at the end.
class Report {
 public:
  Report(bool json, uint32_t shown) : json_(json), shown_(shown) {}

  void Add(const hops::Journey& journey) {
    times_.Add(journey);
    if (!journey.back().reason.empty()) ++drops_[{journey.back().Place(), journey.back().reason}];
    if (++count_ > shown_) return;
    json_ ? journeys_.push_back(ToJson(journey)) : Print(journey);
  }

  void Finish(uint64_t lost) { json_ ? FinishJson(lost) : FinishText(lost); }

 private:
  static Json ToJson(const hops::Journey& journey) {
    Json stops = Json::array();
    for (const hops::Stop& stop : journey) {
      stops.push_back({{"time_ns", stop.nanoseconds},
                       {"namespace", stop.netns},
                       {"device", stop.device},
                       {"event", stop.event},
                       {"tier", stop.tier},
                       {"reason", stop.reason},
                       {"packet", stop.packet}});
    }
    return stops;
  }

  void Print(const hops::Journey& journey) const {
    PrintLine(absl::StrCat("journey ", count_, ": ", journey[0].packet));
    Table table({"  NS", "+NS", "NAMESPACE", "DEVICE", "EVENT", "NOTE"});
    for (size_t i = 0; i < journey.size(); ++i) {
      const hops::Stop& stop = journey[i];
      std::string note = stop.tier.empty() ? stop.reason : "tier " + stop.tier;
      if (i > 0 && !stop.packet.empty())
        absl::StrAppend(&note, note.empty() ? "" : "; ", "now ", stop.packet);
      table.Add({absl::StrCat("  ", stop.nanoseconds - journey[0].nanoseconds),
                 i > 0 ? absl::StrCat(stop.nanoseconds - journey[i - 1].nanoseconds) : "",
                 stop.netns, stop.device, stop.event, note});
    }
    table.Print();
    PrintLine("");
  }

  void FinishText(uint64_t lost) {
    constexpr uint64_t kLongestBar = 30;
    const std::vector<hops::Hop> all = times_.Hops();
    uint64_t slowest = 1;
    for (const hops::Hop& hop : all) slowest = std::max(slowest, hop.median);
    Table table({"FROM", "TO", "TIER", "COUNT", "MEDIAN US", "P99 US", "MEDIAN"});
    for (const hops::Hop& hop : all) {
      table.Add({hop.from, hop.to, hop.tier, absl::StrCat(hop.count), Microseconds(hop.median),
                 Microseconds(hop.p99),
                 std::string((kLongestBar * hop.median + slowest - 1) / slowest, '#')});
    }
    if (!all.empty()) table.Print();
    for (const auto& [drop, count] : drops_)
      PrintLine(absl::StrCat(count, " ended in ", drop.first, ": ", drop.second));
    PrintLine(absl::StrCat("journeys: ", count_, ", lost events: ", lost));
    if (lost != 0) PrintDiagnostic("some journeys have gaps; a narrower MATCH would lose fewer");
  }

  void FinishJson(uint64_t lost) {
    Json report = {{"journeys", journeys_},
                   {"hops", Json::array()},
                   {"drops", Json::array()},
                   {"journey_count", count_},
                   {"lost_events", lost}};
    for (const hops::Hop& hop : times_.Hops()) {
      report["hops"].push_back({{"from", hop.from},
                                {"to", hop.to},
                                {"tier", hop.tier},
                                {"count", hop.count},
                                {"median_ns", hop.median},
                                {"p99_ns", hop.p99}});
    }
    for (const auto& [drop, count] : drops_)
      report["drops"].push_back({{"at", drop.first}, {"reason", drop.second}, {"count", count}});
    std::cout << report.dump(2, ' ', true, Json::error_handler_t::replace) << '\n';
  }

  const bool json_;
  const uint32_t shown_;
  uint64_t count_ = 0;
  Json journeys_ = Json::array();
  hops::HopTimes times_;
  std::map<std::pair<std::string, std::string>, uint64_t> drops_;  // By place and reason.
};

}  // namespace

absl::Status Hops(hops::SwitchView::Daemon daemon, const std::string& match, const HopsFlags& flags,
                  bool json) {
  ASSIGN_OR_RETURN(const RuleFilter filter, ParseRuleFilter(match));
  if (filter != RuleFilter{.match = filter.match} || filter.match == Match()) {
    return absl::InvalidArgumentError("give a MATCH of a packet's fields, such as tcp,tp_dst=80");
  }
  ASSIGN_OR_RETURN(const auto tracer, hops::Tracer::Start(filter.match));
  hops::SwitchView view(std::move(daemon));
  view.Refresh();  // Connecting may start the command again, in another program.
  hops::Narrator narrator(*tracer, view);
  hops::OpenJourneys open;
  Report report(json, flags.journeys);

  // Returns whether there were events.
  const auto read = [&] {
    const hops::Events events = tracer->Read();
    narrator.LearnNames(events);
    open.Add(events);
    return !events.empty();
  };
  const auto tell = [&](uint64_t quiet_since) {
    view.Refresh();
    for (const hops::Events& events : open.TakeQuiet(quiet_since))
      report.Add(narrator.Tell(events));
    return FlushOutput();
  };
  const absl::Time end =
      flags.duration ? absl::Now() + absl::Seconds(*flags.duration) : absl::InfiniteFuture();
  const absl::Status status = os::RunInterruptibly([&]() -> absl::Status {
    PrintDiagnostic(flags.duration ? "tracing" : "tracing until Ctrl-C");
    while (absl::Now() < end) {
      const uint64_t quiet_since = BootNanoseconds(kQuiet);
      RETURN_IF_ERROR(os::Sleep(read() ? absl::Milliseconds(1) : absl::Milliseconds(20)));
      RETURN_IF_ERROR(tell(quiet_since));
    }
    return absl::OkStatus();
  });
  if (!status.ok() && !absl::IsCancelled(status)) return status;

  tracer->Stop();
  while (read()) continue;
  RETURN_IF_ERROR(tell(UINT64_MAX));
  report.Finish(tracer->Lost());
  return absl::OkStatus();
}

}  // namespace flowtier::cli
