// Any bytes as what a controller sends.

#include "controller/frontend/openflow/codec/actions.h"
#include "controller/frontend/openflow/codec/connections.h"
#include "controller/frontend/openflow/codec/control.h"
#include "controller/frontend/openflow/codec/packet_in.h"
#include "controller/frontend/openflow/codec/resources.h"
#include "datapath/text/random_rule.h"
#include "datapath/text/rule_text.h"
#include "proto/codec.h"
#include "tests/fuzz/target.h"

namespace flowtier {
namespace {

using namespace openflow;  // NOLINT(google-build-using-namespace)

constexpr std::array kVersions = {Version::k10, Version::k13, Version::k14, Version::k15};

std::optional<PortNumber> NoNames(absl::string_view /*name*/) { return std::nullopt; }

// Otherwise the next daemon could not load it.
void CheckStored(const RuleSpec& rule) {
  Require(DecodeRule(EncodeRule(rule), NoNames) == absl::StatusOr<RuleSpec>(rule),
          "a rule is stored as it is", FormatRule(rule));
}

void CheckStored(const ResourceSpec& spec) {
  Require(DecodeResource(EncodeResource(spec, "b"), NoNames) == absl::StatusOr<ResourceSpec>(spec),
          "a group or meter is stored as it is", FormatResource(spec));
}

void Check(const Mod& mod) {
  std::string bytes;
  Writer out(bytes);
  if (const auto* add = std::get_if<AddFlow>(&mod)) {
    CheckStored(add->rule->spec);
    for (const Version version : kVersions)
      WriteRuleStatistics(out, {add->rule->spec}, version, /*nicira=*/false);
    WriteRuleStatistics(out, {add->rule->spec}, Version::k10, /*nicira=*/true);
  }
  if (const auto* put = std::get_if<GroupMod>(&mod);
      put != nullptr && put->command == GroupMod::Command::kAdd && Validate(put->group).ok()) {
    CheckStored(put->group);
    for (const Version version : kVersions) WriteGroup(out, put->group, version);
  }
  if (const auto* put = std::get_if<MeterMod>(&mod);
      put != nullptr && put->command != MeterMod::Command::kDelete)
    CheckStored(put->meter);
}

void CheckAnswerable(const absl::Status& status) {
  Require(status.ok() || HasCode(status), "an error has a code", status.ToString());
}

}  // namespace

void Fuzz(absl::string_view input) {
  if (input.size() < kHeaderBytes) return;
  CheckAnswerable(ReadHello(input, kAllVersions).status());
  const absl::StatusOr<Message> message = Message::Parse(input);
  if (!message.ok()) return CheckAnswerable(message.status());
  if (std::ranges::count(kVersions, message->version) == 0) return;
  if (IsMod(message->type)) {
    const absl::StatusOr<Mod> mod = ReadMod(*message, message->xid % 2 == 0);
    return mod.ok() ? Check(*mod) : CheckAnswerable(mod.status());
  }
  CheckAnswerable(ReadResume(*message).status());
  CheckAnswerable(AsyncConfig().Read(*message));
  const absl::StatusOr<ConnectionQuery> query = ConnectionQuery::Read(*message);
  query.ok() ? void(query->Filters()) : CheckAnswerable(query.status());
  Reader in(message->body);
  CheckAnswerable(ReadMultipart(in, message->version).status());
  Reader again = in;
  CheckAnswerable(ReadSelector(in, message->version, message->xid % 2 == 0).status());
  CheckAnswerable(MonitorRequest::Read(again, message->version).status());
}

std::string MakeSeed(std::mt19937_64& random) {
  const Version version = kVersions[random() % kVersions.size()];
  const RuleSpec rule = RandomRule(random);
  std::string seed;
  switch (random() % 8) {
    case 0:
      WriteMessage(seed, version, version == Version::k10 ? Type::kNxGroupMod : Type::kGroupMod, 0,
                   [&](Writer& out) {
                     WriteGroup(out,
                                {1, GroupSpec::Type::kSelect, {{.id = 1, .actions = rule.actions}}},
                                version);
                   });
      seed.replace(version == Version::k10 ? 16 : 8, 2, 2,
                   '\0');  // A mod has its command for a length.
      break;
    case 1:
      WritePacketIn(seed,
                    {"a frame", PortNumber{1}, rule.match.metadata.OrDefault().value,
                     PacketInCause::kAction, 0, 0, "", "rest"},
                    PacketInFormat::kNicira2, version);
      break;
    default:
      WriteMessage(seed, version, version == Version::k10 ? Type::kNxFlowMod : Type::kFlowMod, 0,
                   [&](Writer& out) {
                     out.Zeros(version == Version::k10 ? 14 : 22)
                         .U16(rule.priority)
                         .U32(kNoBuffer)
                         .Zeros(version == Version::k10 ? 4 : 12);
                     const size_t length_at = out.Size();
                     version == Version::k10
                         ? WriteNxmMatch(out.Zeros(8), rule.match.Terms(), length_at)
                         : WriteOxmMatch(out, rule.match.Terms(), version);
                     WriteInstructions(out, rule.actions, version, rule.match);
                   });
  }
  return seed;
}

}  // namespace flowtier
