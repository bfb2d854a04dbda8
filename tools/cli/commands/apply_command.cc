// `flowtier apply`: makes one owner's entities what a host file says, in one write.

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/words.h"
#include "proto/codec.h"
#include "tools/cli/commands/host_file.h"
#include "tools/cli/commands/port_text.h"
#include "tools/cli/commands/progress.h"
#include "tools/cli/commands/text.h"

namespace flowtier::cli {
namespace {

// An entity a line, so that equal entities have equal lines.
class Listing {
 public:
  absl::Status Add(v1::Bridge bridge) {
    const std::string name = std::exchange(*bridge.mutable_name(), "");
    return AddSettings(name + ": bridge", bridge);
  }
  absl::Status Add(v1::Port port) {
    const std::string start = absl::StrCat(port.bridge(), ": port ", port.name());
    port.clear_bridge();
    port.clear_name();
    return AddSettings(start, port);
  }
  absl::Status Add(const v1::ResourceState& state) {
    ASSIGN_OR_RETURN(const std::string text, ResourceText(state));
    const std::string bridge = RefOf(state.entity())->bridge;
    lines_.push_back(absl::StrCat(bridge, bridge.empty() ? "" : ": ", text));
    return absl::OkStatus();
  }
  void Add(const std::string& bridge, const RuleSpec& rule) {
    lines_.push_back(absl::StrCat(bridge, ": rule ", FormatRule(rule)));
  }

  static void PrintDifference(Listing before, Listing after) {
    std::ranges::sort(before.lines_);
    std::ranges::sort(after.lines_);
    std::vector<std::string> changed;
    std::ranges::set_symmetric_difference(before.lines_, after.lines_, std::back_inserter(changed));
    for (const std::string& line : changed)
      PrintLine((std::ranges::binary_search(after.lines_, line) ? "+ " : "- ") + line);
  }

 private:
  // Parsing it again sorts the labels.
  absl::Status AddSettings(const std::string& start, const google::protobuf::Message& message) {
    ASSIGN_OR_RETURN(const std::string json, BriefJsonOf(message));
    lines_.push_back(absl::StrCat(start, " ", nlohmann::json::parse(json).dump()));
    return absl::OkStatus();
  }

  std::vector<std::string> lines_;
};

class Applier {
 public:
  Applier(const Context& context, std::string name, HostFile file)
      : context_(context),
        name_(std::move(name)),
        file_(std::move(file)),
        owner_(context.flags.owner.value_or(file_.owner.value_or("host"))) {}

  absl::Status Run(bool dry_run) {
    std::optional<Progress> progress("parsing");
    ASSIGN_OR_RETURN(bridges_, context_.client.ListBridges());
    ASSIGN_OR_RETURN(ports_, context_.client.ListPortsWithoutCounters());
    request_.set_owner(owner_);
    ReconcileEveryKind(request_);
    PutBridges();
    RETURN_IF_ERROR(PutPorts());
    RETURN_IF_ERROR(ParseTexts());
    progress.reset();

    request_.set_force(context_.flags.force);
    request_.set_validate_only(dry_run);
    const auto put_rule = [&](size_t index, v1::Update& update) {
      v1::Rule& rule = *update.mutable_upsert()->mutable_rule();
      EncodeRule(rules_[index].second, rule);
      rule.set_bridge(*rules_[index].first);
    };
    const auto reply = WriteWithProgress(context_.client, request_, rules_.size(), put_rule);
    RETURN_IF_ERROR(Locate(reply.status()));
    for (const v1::PortState& state : reply->ports()) PrintWarnings(state);
    if (dry_run && !context_.flags.json) RETURN_IF_ERROR(PrintDifference(*reply));
    return context_.Show(reply, [&](const auto& changes) { PrintLoaded(changes, dry_run); });
  }

 private:
  v1::Update& AddUpdate(int line) {
    lines_.push_back(line);
    return *request_.add_updates();
  }

  absl::Status At(int line, const absl::Status& status) const {
    return WithContext(status, line != 0 ? absl::StrCat(name_, ":", line) : name_);
  }
  absl::Status Locate(const absl::Status& status) const {
    const size_t index = ErrorIndex(status).value_or(lines_.size());
    return At(index < lines_.size() ? lines_[index] : 0, status);
  }

  // The file may put its ports and rules into a bridge that is somebody else's. The default
  // bridge is nobody's.
  void PutBridges() {
    for (const auto& [line, bridge, has_settings] : file_.bridges) {
      const auto is_others = [&, &bridge = bridge](const v1::BridgeState& state) {
        return state.bridge().name() == bridge.name() && state.owner() != owner_ &&
               !state.owner().empty();
      };
      if (has_settings || std::ranges::none_of(bridges_.bridges(), is_others))
        *AddUpdate(line).mutable_upsert()->mutable_bridge() = bridge;
    }
  }

  // The owner's ports go first, since the file may give their numbers to others. Those that it has
  // come back in the same write, and never notice. A trial then has the daemon number the new ones.
  absl::Status PutPorts() {
    using Place = std::pair<std::string, uint32_t>;  // A bridge, and a number there.
    std::set<Place> claimed;
    for (const auto& [line, port] : file_.ports) claimed.emplace(port.bridge(), port.number());
    std::map<std::string, Place> places;
    for (const v1::PortState& state : ports_.ports()) {
      const Place& place =
          places[state.port().name()] = {state.port().bridge(), state.status().number()};
      if (state.owner() == owner_) {
        *AddUpdate(0).mutable_delete_()->mutable_port() = state.port();
      } else {
        names_[place.first][state.port().name()] = PortNumber{static_cast<uint16_t>(place.second)};
      }
    }
    for (auto& [line, port] : file_.ports) {
      const Place& place = places[port.name()];
      if (port.number() == 0 && place.first == port.bridge() && !claimed.contains(place))
        port.set_number(place.second);
    }
    std::ranges::stable_partition(file_.ports,
                                  [](const auto& port) { return port.message.number() != 0; });
    std::map<std::string, v1::Port*> put;
    for (const auto& [line, port] : file_.ports)
      *(put[port.name()] = AddUpdate(line).mutable_upsert()->mutable_port()) = port;

    // It lacks the rules that would let it take a device of the host's, and so needs force.
    v1::WriteRequest trial = request_;
    trial.clear_reconcile();
    trial.set_validate_only(true);
    trial.set_force(true);
    const absl::StatusOr<v1::WriteResponse> reply = context_.client.Write(trial);
    RETURN_IF_ERROR(Locate(reply.status()));
    for (const v1::PortState& state : reply->ports()) {
      const uint32_t number = state.status().number();
      put.at(state.port().name())->set_number(number);
      names_[state.port().bridge()][state.port().name()] =
          PortNumber{static_cast<uint16_t>(number)};
    }
    return absl::OkStatus();
  }

  // Rules come last, since they need their groups and meters.
  absl::Status ParseTexts() {
    std::ranges::stable_partition(file_.texts,
                                  [](const auto& text) { return text.kind.has_value(); });
    std::set<std::tuple<ResourceKind, std::string, uint32_t>> keys;
    for (const auto& [first_line, bridge, kind, text] : file_.texts) {
      if (kind) {
        ASSIGN_OR_RETURN(const auto resources,
                         ParseResourceFile(*kind, text, name_, names_[bridge], first_line));
        for (const auto& [line, spec] : resources) {
          const v1::Entity& entity = *AddUpdate(line).mutable_upsert() =
              EncodeResource(spec, bridge);
          if (const uint32_t id = RefOf(entity)->id; !keys.emplace(*kind, bridge, id).second)
            return At(line, text::Invalid(ResourceName(*kind), " ", id, " is given twice"));
        }
        continue;
      }
      ASSIGN_OR_RETURN(std::vector<RuleLine> rules,
                       ParseRuleFile(text, name_, names_[bridge], first_line));
      for (auto& [line, rule] : rules) {
        lines_.push_back(line);
        rules_.emplace_back(&bridge, std::move(rule));
      }
    }
    return CheckRulesDiffer();
  }

  absl::Status CheckRulesDiffer() const {
    using Key = std::tuple<const std::string&, uint8_t, uint16_t, const Match&>;
    absl::flat_hash_map<Key, int> lines;
    lines.reserve(rules_.size());
    auto line = lines_.end() - std::ssize(rules_);
    for (const auto& [bridge, rule] : rules_) {
      const auto [first, is_new] =
          lines.emplace(Key(*bridge, rule.table, rule.priority, rule.match), *line);
      if (!is_new) {
        return At(*line, text::Invalid("line ", first->second,
                                       " has a rule with the same table, priority and match"));
      }
      ++line;
    }
    return absl::OkStatus();
  }

  absl::Status PrintDifference(const v1::WriteResponse& reply) const {
    Listing after;
    std::set<std::string> bridges_put;
    for (const v1::Update& update : request_.updates()) {
      if (update.upsert().has_bridge()) {
        bridges_put.insert(update.upsert().bridge().name());
        RETURN_IF_ERROR(after.Add(update.upsert().bridge()));
      } else if (RefOf(update.upsert())) {
        v1::ResourceState state;
        *state.mutable_entity() = update.upsert();
        RETURN_IF_ERROR(after.Add(state));
      }
    }
    for (const v1::PortState& state : reply.ports()) RETURN_IF_ERROR(after.Add(state.port()));
    for (const auto& [bridge, rule] : rules_) after.Add(*bridge, rule);
    ASSIGN_OR_RETURN(Listing before, ListPresent(bridges_put));
    Listing::PrintDifference(std::move(before), std::move(after));
    return absl::OkStatus();
  }

  absl::StatusOr<Listing> ListPresent(const std::set<std::string>& bridges_put) const {
    Listing listing;
    for (const v1::BridgeState& state : bridges_.bridges()) {
      if (state.owner() == owner_ || bridges_put.contains(state.bridge().name()))
        RETURN_IF_ERROR(listing.Add(state.bridge()));
    }
    for (const v1::PortState& state : ports_.ports()) {
      if (state.owner() == owner_) RETURN_IF_ERROR(listing.Add(state.port()));
    }
    v1::ListResourcesRequest resources;
    resources.set_owner(owner_);
    ASSIGN_OR_RETURN(const auto reply, context_.client.ListResources(resources));
    for (const v1::ResourceState& state : reply.resources()) RETURN_IF_ERROR(listing.Add(state));
    v1::ListRulesRequest rules;
    rules.set_owner(owner_);
    RETURN_IF_ERROR(
        context_.client.ForEachRule(rules, [&](const v1::RuleState& state) -> absl::Status {
          if (state.learned()) return absl::OkStatus();
          ASSIGN_OR_RETURN(const RuleSpec rule, RuleOf(state));
          listing.Add(state.rule().bridge(), rule);
          return absl::OkStatus();
        }));
    return listing;
  }

  const Context& context_;
  const std::string name_;
  HostFile file_;
  const std::string owner_;
  v1::ListBridgesResponse bridges_;
  v1::ListPortsResponse ports_;

  std::map<std::string, PortNames> names_;  // By bridge.
  v1::WriteRequest request_;                // All but the rules.
  std::vector<std::pair<const std::string*, RuleSpec>> rules_;
  std::vector<int> lines_;  // For each update, and then each rule. Zero is none.
};

}  // namespace

absl::Status ApplyHostFile(const Context& context, const std::string& path, bool dry_run,
                           const FlagParsers& parsers) {
  if (context.flags.bridge)
    return absl::InvalidArgumentError("the file names its bridges; leave out --bridge");
  const std::string name = path == "-" ? "<stdin>" : path;
  ASSIGN_OR_RETURN(const std::string contents, ReadText(path));
  ASSIGN_OR_RETURN(HostFile file, HostFile::Parse(contents, name, parsers));
  return Applier(context, name, std::move(file)).Run(dry_run);
}

}  // namespace flowtier::cli
