// `flowtier top`: what the tiers did in the last interval, again and again.

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/rate_text.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/text.h"

namespace flowtier::cli {
namespace {

using Lines = std::vector<std::string>;

struct Interval {
  const v1::GetStatusResponse& before;
  const v1::GetStatusResponse& after;

  double Rate(uint64_t from, uint64_t to) const {
    return to > from ? (to - from) / (after.uptime_seconds() - before.uptime_seconds()) : 0;
  }
};

void Append(const Table& table, Lines& lines) {
  lines.emplace_back();
  for (std::string& line : table.Lines()) lines.push_back(std::move(line));
}

std::string Percent(double part, double whole) {
  return whole > 0 ? absl::StrFormat("%.1f%%", 100 * part / whole) : "";
}

Table Tiers(const Interval& interval) {
  const auto& tiers = interval.after.tiers();
  const auto packets = [&](int i) {
    return interval.Rate(interval.before.tiers(i).packets(), tiers[i].packets());
  };
  const auto in_bpf = [](const v1::TierStatus& tier) {
    return tier.name() == "xdp" || tier.name() == "tc-bpf";
  };
  double all_packets = 0;
  uint64_t bpf_flows = 0;
  for (int i = 0; i < tiers.size(); ++i) {
    all_packets += packets(i);
    bpf_flows += in_bpf(tiers[i]) ? tiers[i].flows() : 0;
  }
  Table table({"TIER", "PKT/S", "SHARE", "FLOWS", "FULL", "IN/S", "OUT/S"});
  RefusalText reasons;
  for (int i = 0; i < tiers.size(); ++i) {
    const v1::TierStatus& now = tiers[i];
    const v1::TierStatus& then = interval.before.tiers(i);
    if (!now.available()) {
      table.Add({now.name(), "", "", "", "", "", "", reasons.Next(now.name(), now.reason())});
      continue;
    }
    table.Add({now.name(), FormatRate(packets(i)), Percent(packets(i), all_packets),
               absl::StrCat(now.flows()),
               Percent(in_bpf(now) ? bpf_flows : now.flows(), now.capacity()),
               FormatRate(interval.Rate(then.moves_in(), now.moves_in())),
               FormatRate(interval.Rate(then.moves_out(), now.moves_out()))});
  }
  return table;
}

void AppendDrops(const Interval& interval, Lines& lines) {
  std::map<std::string, uint64_t> drops(interval.after.drops().begin(),
                                        interval.after.drops().end());
  std::erase_if(drops, [](const auto& drop) { return drop.second == 0; });
  if (drops.empty()) return;
  Table table({"DROPPED", "PKT/S", "PACKETS"});
  for (const auto& [reason, packets] : drops) {
    table.Add({reason, FormatRate(interval.Rate(interval.before.drops().at(reason), packets)),
               absl::StrCat(packets)});
  }
  Append(table, lines);
}

absl::StatusOr<Lines> Screen(const Interval& interval, const v1::ListFlowsResponse& heaviest) {
  const v1::GetStatusResponse& status = interval.after;
  Lines lines = {absl::StrFormat(
      "flowtierd %s, up %s, ports: %d, rules: %d, placement round: %.1f ms",
      Printable(status.version()),
      absl::FormatDuration(absl::Seconds(static_cast<int64_t>(status.uptime_seconds()))),
      status.ports(), status.rules(), 1000 * status.placement_round_seconds())};
  Append(Tiers(interval), lines);
  AppendDrops(interval, lines);
  Table flows({"PKT/S", "TIER", "PORT", "FLOW"});
  for (const v1::Flow& flow : heaviest.flows()) {
    ASSIGN_OR_RETURN(std::string text, FlowText(flow));
    flows.Add({FormatRate(flow.packets_per_second()), NameOf(flow.tier()), flow.in_port(),
               std::move(text)});
  }
  Append(flows, lines);
  return lines;
}

// A terminal is drawn over, with what fits. Anything else gets one screen after another.
void Draw(const Lines& lines) {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row < 2) {
    for (const std::string& line : lines) PrintLine(line);
    PrintLine("");
    return;
  }
  std::string screen = "\x1b[H";
  for (size_t row = 0; row < lines.size() && row + 1 < size.ws_row; ++row) {
    absl::StrAppend(&screen, "\x1b[2K", Printable(lines[row].substr(0, size.ws_col)), "\n");
  }
  std::fputs((screen + "\x1b[J").c_str(), stdout);
}

}  // namespace

absl::Status Top(const Context& context, TopFlags flags) {
  v1::ListFlowsRequest request;
  request.set_bridge(context.flags.bridge.value_or(""));
  request.set_limit(flags.flows);
  request.set_by_rate(true);
  ASSIGN_OR_RETURN(v1::GetStatusResponse before, context.client.GetStatus());
  for (uint32_t shown = 0; flags.count == 0 || shown < flags.count;) {
    absl::SleepFor(absl::Seconds(flags.interval));
    ASSIGN_OR_RETURN(v1::GetStatusResponse after, context.client.GetStatus());
    ASSIGN_OR_RETURN(const v1::ListFlowsResponse heaviest, context.client.ListFlows(request));
    if (context.flags.json) {
      RETURN_IF_ERROR(PrintJsonLine(after));
      RETURN_IF_ERROR(PrintJsonLine(heaviest));
      ++shown;
    } else if (after.boot_id() == before.boot_id()) {
      ASSIGN_OR_RETURN(const Lines lines, Screen({before, after}, heaviest));
      Draw(lines);
      ++shown;
    }
    RETURN_IF_ERROR(FlushOutput());
    before = std::move(after);
  }
  return absl::OkStatus();
}

}  // namespace flowtier::cli
