// `flowtier watch`: a line for each change to bridges, ports, rules and placement.

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "datapath/base/status_macros.h"
#include "proto/codec.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/text.h"

namespace flowtier::cli {
namespace {

const char* Verb(const v1::Event& event) {
  switch (event.type()) {
    case v1::Event::TYPE_PUT:
      return event.has_flow() ? "moved" : "set";
    case v1::Event::TYPE_DELETED:
      return "deleted";
    case v1::Event::TYPE_IDLE_TIMEOUT:
      return "expired (idle)";
    case v1::Event::TYPE_HARD_TIMEOUT:
      return "expired (hard)";
    default:
      return "changed";
  }
}

struct Line {
  std::string bridge;
  std::string text;  // Empty for a kind of event that this program does not know.
};

absl::StatusOr<Line> Describe(const v1::Event& event) {
  if (event.has_bridge()) {
    const std::string& name = event.bridge().bridge().name();
    return Line{name, absl::StrCat("bridge ", Verb(event), ": ", name)};
  }
  if (event.has_port()) {
    const v1::PortState& port = event.port();
    const std::string state =
        absl::StrCat(", number ", port.status().number(), port.status().up() ? ", up" : ", down");
    return Line{port.port().bridge(),
                absl::StrCat("port ", Verb(event), ": ", port.port().name(),
                             event.type() == v1::Event::TYPE_PUT ? state : "")};
  }
  if (event.has_rule()) {
    ASSIGN_OR_RETURN(const std::string text, RuleText(event.rule()));
    return Line{event.rule().rule().bridge(), absl::StrCat("rule ", Verb(event), ": ", text)};
  }
  if (const std::optional<ResourceRef> ref = RefOf(event.resource().entity())) {
    ASSIGN_OR_RETURN(const std::string text, ResourceText(event.resource()));
    return Line{ref->bridge, absl::StrCat(ResourceName(ref->kind), " ", Verb(event), ": ", text)};
  }
  if (!event.has_flow()) return Line{};
  ASSIGN_OR_RETURN(const std::string text, FlowText(event.flow()));
  return Line{
      event.flow().bridge(),
      absl::StrCat("flow ", Verb(event), event.type() == v1::Event::TYPE_PUT ? " to " : " from ",
                   NameOf(event.flow().tier()), ": ", text)};
}

absl::Status Print(const Context& context, const v1::Event& event) {
  ASSIGN_OR_RETURN(const Line line, Describe(event));
  if (context.flags.bridge.value_or(line.bridge) != line.bridge) return absl::OkStatus();
  if (context.flags.json) return PrintJsonLine(event);
  if (line.text.empty()) return absl::OkStatus();
  PrintLine(absl::StrCat(absl::FormatTime("%H:%M:%E3S", absl::Now(), absl::LocalTimeZone()), " ",
                         line.bridge.empty() ? "-" : line.bridge, ": ", line.text));
  return absl::OkStatus();
}

}  // namespace

absl::Status Watch(const Context& context, WatchFlags flags) {
  v1::WatchRequest request;
  request.set_owner(context.listed_owner());
  request.set_placement(flags.flows);
  request.set_skip_snapshot(!flags.snapshot);
  const auto print = [&](const v1::WatchResponse& reply) {
    for (const v1::Event& event : reply.events()) {
      if (event.type() == v1::Event::TYPE_SYNCED) {
        PrintDiagnostic("watching; Ctrl-C ends it");
      } else {
        RETURN_IF_ERROR(Print(context, event));
      }
    }
    return FlushOutput();
  };
  while (true) {
    absl::Status status = context.client.Watch(request, print);
    if (ErrorReason(status) != "FELL_BEHIND") return status;
    PrintDiagnostic("changes came faster than they could be shown, and some were missed");
  }
}

}  // namespace flowtier::cli
