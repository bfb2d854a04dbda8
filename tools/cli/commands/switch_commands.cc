// The commands about the switch as a whole.

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "tools/cli/commands/commands.h"

namespace flowtier::cli {
namespace {

void PrintStatus(const v1::GetStatusResponse& status) {
  const absl::Duration uptime =
      absl::Trunc(absl::Seconds(status.uptime_seconds()), absl::Seconds(1));
  PrintLine(absl::StrFormat("flowtierd %s, up %s, revision %d", status.version(),
                            absl::FormatDuration(uptime), status.revision()));
  PrintLine(absl::StrFormat("bridges: %d, ports: %d, rules: %d, workers: %d", status.bridges(),
                            status.ports(), status.rules(), status.workers_size()));

  if (status.connections() > 0)
    PrintLine(
        absl::StrCat("connections: ", status.connections(), " of ", status.max_connections()));
  for (const v1::LargeTable& table : status.large_tables()) {
    PrintLine(absl::StrFormat(
        "table %d of %s: %d rules, %s", table.table(), table.bridge(), table.rules(),
        table.held_whole() ? "held whole" : "not held whole: " + table.reason()));
  }

  double total = 0;
  for (const v1::TierStatus& tier : status.tiers()) total += static_cast<double>(tier.packets());
  Table tiers({"TIER", "FLOWS", "PACKETS", "SHARE", "STATE"});
  for (const v1::TierStatus& tier : status.tiers()) {
    const double packets = static_cast<double>(tier.packets());
    tiers.Add({tier.name(), absl::StrCat(tier.flows()), absl::StrCat(tier.packets()),
               packets > 0 ? absl::StrFormat("%.1f%%", 100 * packets / total) : "",
               tier.available() ? "available" : "unavailable: " + tier.reason()});
  }
  PrintLine("");
  tiers.Print();

  std::map<std::string, uint64_t> drops(status.drops().begin(), status.drops().end());
  std::erase_if(drops, [](const auto& drop) { return drop.second == 0; });
  if (drops.empty()) return;
  Table reasons({"DROPPED", "PACKETS"});
  for (const auto& [reason, packets] : drops) reasons.Add({reason, absl::StrCat(packets)});
  PrintLine("");
  reasons.Print();
}

}  // namespace

absl::Status ShowStatus(const Context& context) {
  return context.Show(context.client.GetStatus(), PrintStatus);
}

absl::Status Teardown(const Context& context) {
  // Either flag would suggest that the rest is spared.
  if (context.flags.bridge || context.flags.owner) {
    return absl::InvalidArgumentError(
        "teardown removes everything, so it takes neither --bridge nor --owner");
  }
  const auto removed = WithProgress("the daemon is giving its devices back",
                                    [&] { return context.client.Teardown(); });
  return context.Show(removed, [](const v1::TeardownResponse& reply) {
    PrintLine(absl::StrCat("bridges, ports and rules removed: ", reply.removed()));
  });
}

}  // namespace flowtier::cli
