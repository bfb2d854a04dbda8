// `flowtier state`: all that is written, as text.
//
//   flowtier-state 1
//   put {"upsert": {"port": {...}}, "owner": "agent"}
//   rules {"upsert": {"rule": {"bridge": "default"}}, "owner": "agent"}
//   table=0, priority=5,arp actions=FLOOD
//   end
//
// The JSON is the API's Update. A `rules` line is the template for the rule text after it. Without
// the last line, a file that was cut short would delete the rest.

#include <google/protobuf/util/json_util.h>

#include <cstdio>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/words.h"
#include "proto/codec.h"
#include "tools/cli/commands/commands.h"
#include "tools/cli/commands/progress.h"
#include "tools/cli/commands/text.h"

namespace flowtier::cli {
namespace {

constexpr absl::string_view kFirstLine = "flowtier-state 1";
constexpr absl::string_view kLastLine = "end";

absl::Status PrintUpdate(const char* word, const v1::Update& update) {
  ASSIGN_OR_RETURN(const std::string json, BriefJsonOf(update));
  std::puts((word + json).c_str());
  return absl::OkStatus();
}

class Exporter {
 public:
  absl::Status Print(const v1::Event& event) {
    if (event.has_rule())
      return event.rule().learned() ? absl::OkStatus() : PrintRule(event.rule());
    v1::Update update;
    if (event.has_bridge()) {
      update.set_owner(event.bridge().owner());
      *update.mutable_upsert()->mutable_bridge() = event.bridge().bridge();
    } else if (event.has_port()) {
      update.set_owner(event.port().owner());
      v1::Port& port = *update.mutable_upsert()->mutable_port() = event.port().port();
      port.set_number(event.port().status().number());  // Rules name it by that.
    } else if (event.has_resource()) {
      update.set_owner(event.resource().owner());
      *update.mutable_upsert() = event.resource().entity();
    } else {
      return absl::UnimplementedError("flowtierd has something that this CLI cannot export");
    }
    RETURN_IF_ERROR(RefuseUnknownFields(update));
    return PrintUpdate("put ", update);
  }

 private:
  absl::Status PrintRule(const v1::RuleState& state) {
    const std::pair section = {state.owner(), state.rule().bridge()};
    if (std::exchange(section_, section) != section) {
      v1::Update update;
      update.set_owner(section.first);
      update.mutable_upsert()->mutable_rule()->set_bridge(section.second);
      RETURN_IF_ERROR(PrintUpdate("rules ", update));
    }
    RETURN_IF_ERROR(RefuseUnknownFields(state.rule()));
    ASSIGN_OR_RETURN(const RuleSpec rule, DecodeRule(state.rule(), [](absl::string_view) {
                       return std::optional<PortNumber>();
                     }));
    PrintLine(FormatRule(rule));
    return absl::OkStatus();
  }

  std::pair<std::string, std::string> section_;
};

struct Item {
  int line;
  size_t update;                 // Among the file's.
  absl::string_view rule_text;   // If any, that is its template.
  std::optional<RuleSpec> rule;  // Set once the ports have their numbers.
};

struct StateFile {
  std::vector<v1::Update> updates;
  std::vector<Item> items;
  bool in_rules = false;

  absl::Status Add(absl::string_view text, int line) {
    const bool put = absl::ConsumePrefix(&text, "put ");
    if (put || absl::ConsumePrefix(&text, "rules ")) {
      const auto parsed =
          google::protobuf::util::JsonStringToMessage(std::string(text), &updates.emplace_back());
      if (!parsed.ok()) return absl::InvalidArgumentError(parsed.message().ToString());
      if (put) items.push_back({line, updates.size() - 1});
      in_rules = !put;
      return absl::OkStatus();
    }
    if (!in_rules) return absl::InvalidArgumentError("expected `put`, `rules` or `end`");
    items.push_back({line, updates.size() - 1, text});
    return absl::OkStatus();
  }
};

absl::StatusOr<StateFile> ParseState(absl::string_view contents, const std::string& name) {
  StateFile file;
  int line = 0;
  bool begun = false;
  bool ended = false;
  while (!contents.empty()) {
    const std::string place = absl::StrCat(name, ":", ++line);
    const absl::StatusOr<absl::string_view> taken = text::TakeLine(contents);
    RETURN_IF_ERROR(WithContext(taken.status(), place));
    const absl::string_view text = absl::StripAsciiWhitespace(*taken);
    if (text.empty() || absl::StartsWith(text, "#")) continue;
    if (ended) return absl::InvalidArgumentError(place + ": something follows `end`");
    if (!std::exchange(begun, true)) {
      if (text == kFirstLine) continue;
      return absl::InvalidArgumentError(
          absl::StrCat(place, ": expected `", kFirstLine, "`, as `state export` prints"));
    }
    ended = text == kLastLine;
    if (!ended) RETURN_IF_ERROR(WithContext(file.Add(text, line), place));
  }
  if (!ended)
    return absl::InvalidArgumentError(name + " has no last line `end`; was it cut short?");
  return file;
}

template <typename Entity>
std::string BridgeOf(const Entity& entity) {
  return entity.bridge().empty() ? "default" : entity.bridge();
}

// Numbers the file's ports that have no number, so that importing it again changes nothing. One
// that exists keeps its number if the file leaves that free, and any other gets the lowest that is.
// Left to the daemon, they would all avoid the numbers that the rules being replaced name.
void NumberPorts(StateFile& file, const v1::ListPortsResponse& existing) {
  std::vector<v1::Port*> ports;
  std::map<std::string, std::set<uint32_t>> taken;  // By bridge.
  for (v1::Update& update : file.updates) {
    if (!update.insert().has_port() && !update.upsert().has_port()) continue;
    v1::Entity* entity = update.has_insert() ? update.mutable_insert() : update.mutable_upsert();
    const v1::Port& port = *ports.emplace_back(entity->mutable_port());
    taken[BridgeOf(port)].insert(port.number());
  }
  std::map<std::pair<std::string, std::string>, uint32_t> numbers;  // By bridge and name.
  for (const v1::PortState& state : existing.ports())
    numbers[{BridgeOf(state.port()), state.port().name()}] = state.status().number();

  const auto offer = [&](v1::Port& port, uint32_t number) {
    if (port.number() == 0 && taken[BridgeOf(port)].insert(number).second) port.set_number(number);
  };
  for (v1::Port* port : ports) offer(*port, numbers[{BridgeOf(*port), port->name()}]);
  std::map<std::string, uint32_t> last_offered;
  for (v1::Port* port : ports) {
    while (port->number() == 0) offer(*port, ++last_offered[BridgeOf(*port)]);
  }
}

// They may name the file's ports, wherever in it those are.
absl::Status ParseRules(StateFile& file, const std::string& name) {
  std::map<std::string, PortNames> ports;  // By bridge.
  for (const v1::Update& update : file.updates) {
    const v1::Entity& entity = update.has_insert() ? update.insert() : update.upsert();
    if (!entity.has_port()) continue;
    const v1::Port& port = entity.port();
    ports[BridgeOf(port)][port.name()] = PortNumber{static_cast<uint16_t>(port.number())};
  }
  for (Item& item : file.items) {
    if (item.rule_text.empty()) continue;
    absl::StatusOr<RuleSpec> rule =
        ParseRule(item.rule_text, ports[BridgeOf(file.updates[item.update].upsert().rule())]);
    if (!rule.ok()) return WithContext(rule.status(), absl::StrCat(name, ":", item.line));
    item.rule = *std::move(rule);
  }
  return absl::OkStatus();
}

absl::Status CheckWholeSwitch(const Context& context) {
  if (!context.flags.bridge && !context.flags.owner) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the state is everyone's, so it takes neither --bridge nor --owner");
}

}  // namespace

// A watch's snapshot is of one moment, as three lists would not be.
absl::Status ExportState(const Context& context) {
  RETURN_IF_ERROR(CheckWholeSwitch(context));
  PrintLine(kFirstLine);
  Exporter exporter;
  PrintingProgress progress;
  bool complete = false;
  const absl::Status status = context.client.Watch({}, [&](const v1::WatchResponse& reply) {
    for (const v1::Event& event : reply.events()) {
      progress.Count();
      complete = event.type() == v1::Event::TYPE_SYNCED;
      RETURN_IF_ERROR(complete ? absl::CancelledError() : exporter.Print(event));
    }
    return absl::OkStatus();
  });
  if (!complete) return status.ok() ? absl::UnavailableError("flowtierd has stopped") : status;
  PrintLine(kLastLine);
  return absl::OkStatus();
}

absl::Status ImportState(const Context& context, const std::string& path, bool dry_run) {
  RETURN_IF_ERROR(CheckWholeSwitch(context));
  const std::string name = path == "-" ? "standard input" : path;
  ASSIGN_OR_RETURN(const std::string contents, ReadText(path));
  std::optional<Progress> progress("parsing");
  ASSIGN_OR_RETURN(StateFile file, ParseState(contents, name));
  ASSIGN_OR_RETURN(const v1::ListPortsResponse ports, context.client.ListPortsWithoutCounters());
  NumberPorts(file, ports);
  RETURN_IF_ERROR(ParseRules(file, name));
  progress.reset();

  v1::WriteRequest request = context.NewWrite();
  request.set_validate_only(dry_run);
  request.mutable_reconcile()->set_every_owner(true);
  ReconcileEveryKind(request);
  // The ports go first, since the file may give their numbers to others. Those that it has come
  // back in the same write, and never notice.
  ASSIGN_OR_RETURN(const v1::ListBridgesResponse bridges, context.client.ListBridges());
  for (const v1::BridgeState& bridge : bridges.bridges()) {
    request.add_updates()->mutable_delete_selected()->mutable_ports()->set_bridge(
        bridge.bridge().name());
  }
  const size_t first = request.updates_size();
  const auto reply = WriteWithProgress(
      context.client, request, file.items.size(), [&](size_t i, v1::Update& update) {
        const Item& item = file.items[i];
        update = file.updates[item.update];
        if (item.rule) update.mutable_upsert()->mutable_rule()->MergeFrom(EncodeRule(*item.rule));
      });
  if (const std::optional<size_t> index = ErrorIndex(reply.status()); index && *index >= first) {
    return WithContext(reply.status(), absl::StrCat(name, ":", file.items.at(*index - first).line));
  }
  return context.Show(reply, PrintChanges);
}

}  // namespace flowtier::cli
