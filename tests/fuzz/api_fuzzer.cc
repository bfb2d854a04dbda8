// Any bytes as each of the API's requests that has matches, actions or entities in it. A write is
// staged on a switch that has a little of everything.

#include "controller/frontend/grpc/decode.h"
#include "datapath/text/random_rule.h"
#include "datapath/translate/test_pipeline.h"
#include "flowtier/v1/switch.pb.h"
#include "google/protobuf/text_format.h"
#include "proto/codec.h"
#include "tests/fuzz/rule_checks.h"
#include "tests/fuzz/target.h"

namespace flowtier {
namespace {

constexpr char kFurniture[] = R"(
  owner: "a"
  updates { upsert { bridge { name: "b" labels { key: "k" value: "v" } } } }
  updates { upsert { port { name: "p" bridge: "b" number: 1 device { hook: HOOK_TC } } } }
  updates { upsert { port { name: "q" labels { key: "k" value: "v" } } } }
  updates { upsert { rule { bridge: "b" actions { output { port { name: "p" } } } } } }
  updates { upsert { rule { table: 1 cookie: 1 } } }
  updates { upsert { group { id: 1 type: TYPE_ALL buckets { actions { flood {} } } } } }
  updates { upsert { meter { id: 1 rate: 1 } } }
  updates { upsert { zone { id: 1 limit: 1 } } }
)";

v1::WriteRequest RequestOf(const std::string& text) {
  v1::WriteRequest request;
  Require(google::protobuf::TextFormat::ParseFromString(text, &request), "a seed is valid");
  return request;
}

Config Furnished() {
  const Config empty;
  Transaction transaction(empty, "a", false, {});
  Require(StageWrite(transaction, RequestOf(kFurniture)).ok(), "the first write is accepted");
  return transaction.Staged();
}

void FuzzWrite(const Config& base, const v1::WriteRequest& request) {
  const absl::StatusOr<WriteOptions> options = DecodeWriteOptions(request);
  if (!options.ok() || !ValidateOwner(options->owner).ok()) return;
  Transaction transaction(base, options->owner, options->force || options->every_owner, {});
  const absl::Status status = StageWrite(transaction, request);
  Require(base.CountRules() == 2 && base.ports->size() == 2, "staging changes nothing in force");
  if (!status.ok()) return;

  // The store and the flows learn of a write only from these differences.
  const Config& staged = transaction.Staged();
  size_t rules = base.CountRules();
  for (const auto& [bridge, changes] : transaction.Rules()) {
    rules += changes.added.size() - changes.removed.size();
    for (const RulePtr& rule : changes.added) {
      Require(staged.FindBridge(bridge)->FindRule(rule->spec) == rule, "a new rule is in force");
      CheckAcceptedRule(rule->spec);
    }
  }
  Require(rules == staged.CountRules(), "the differences add up");
  for (const auto& [name, port] : *staged.ports) {
    Require(staged.FindBridge(port.spec.bridge) != nullptr, "each port has a bridge");
    const absl::StatusOr<PortSpec> stored = DecodePortSpec(EncodePortSpec(port.spec));
    Require(stored.ok() && *stored == port.spec, "a port reads back");
  }
}

void FuzzPacketOut(const Config& base, const v1::SendPacketRequest& request) {
  static const auto kPipeline = MakePipeline({"actions=mod_vlan_vid:3,flood"});
  const absl::StatusOr<Actions> actions = DecodeActions(request.actions(), PortsOf(base, "b"));
  const Frame frame(request.frame().begin(), request.frame().end());
  if (!actions.ok()) return;
  const Match exact = {KeyOf(frame), ~FlowKey()};
  if (!ValidateActions(*actions, exact, std::nullopt).ok()) return;
  RunSteps(TranslateActions(*kPipeline, *kPipeline->FindBridge("default"), kNoPort, {exact.value},
                            *actions)
               .verdict,
           frame);
}

template <typename Message>
std::optional<Message> Parse(absl::string_view input) {
  Message message;
  if (!message.ParseFromArray(input.data(), input.size())) return std::nullopt;
  return message;
}

}  // namespace

void Fuzz(absl::string_view input) {
  static const Config kBase = Furnished();
  const google::protobuf::LogSilencer quiet;
  if (const auto request = Parse<v1::WriteRequest>(input)) FuzzWrite(kBase, *request);
  if (const auto request = Parse<v1::SendPacketRequest>(input)) FuzzPacketOut(kBase, *request);
  if (const auto request = Parse<v1::ExplainRequest>(input)) {
    DecodeMatch(request->match(), PortsOf(kBase, request->bridge())).IgnoreError();
  }
}

std::string MakeSeed(std::mt19937_64& random) {
  const RuleSpec rule = RandomRule(random);
  if (random() % 8 == 0) {
    std::mt19937 narrow(random());
    const Frame frame = BuildFrame(RandomFrameSpec(narrow));
    v1::SendPacketRequest request;
    request.set_frame(frame.data(), frame.size());
    *request.mutable_actions() = EncodeActions(rule.actions);
    return request.SerializeAsString();
  }
  const std::array<std::string, 7> others = {
      kFurniture,
      "",
      R"(force: true updates { owner: "c" delete { bridge { name: "b" } } })",
      R"(owner: "a" updates { delete { port { name: "q" } } } updates { delete { rule { table: 1 } } })",
      R"(owner: "a" updates { delete_selected { ports { labels { key: "k" value: "v" } } } })",
      R"(owner: "a" reconcile { kinds: [ENTITY_KIND_BRIDGE, ENTITY_KIND_PORT] bridges: "b" })",
      R"(reconcile { kinds: ENTITY_KIND_RULE every_owner: true } request_id: "r")"};
  v1::WriteRequest request = RequestOf(others[random() % others.size()]);
  *request.add_updates()->mutable_upsert()->mutable_rule() = EncodeRule(rule);
  if (random() % 4 == 0) {
    *request.add_updates()->mutable_delete_selected()->mutable_rules() =
        EncodeSelector({.match = rule.match, .strict = random() % 2 == 0});
  }
  return request.SerializeAsString();
}

}  // namespace flowtier
