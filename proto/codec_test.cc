#include "proto/codec.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <random>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "datapath/text/random_rule.h"
#include "datapath/text/rule_text.h"
#include "flowtier/v1/write.pb.h"
#include "proto/known_fields.h"

namespace flowtier {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using Cases = std::initializer_list<std::pair<const char*, const char*>>;

std::optional<PortNumber> Resolve(absl::string_view name) {
  return name == "vm1" ? std::optional(PortNumber{7}) : std::nullopt;
}

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

// As rule text, or the error.
std::string Decoded(const std::string& rule) {
  const absl::StatusOr<RuleSpec> spec = DecodeRule(FromText<v1::Rule>(rule), Resolve);
  return spec.ok() ? FormatRule(*spec) : spec.status().ToString();
}

// A rule that matches IPv6 and one more term.
std::string DecodedTerm(const std::string& term) {
  return Decoded(
      "match { fields { field { field: FIELD_ETH_TYPE } value { number: 0x86dd } } fields { " +
      term + " } }");
}

TEST(Codec, EnumsHaveTheApisNumbers) {
  EXPECT_EQ(AllFields().size(), v1::Field_MAX);
  for (const FieldInfo& field : AllFields()) {
    // The API's name is one of rule text's, but for OpenFlow's prefix.
    const std::string name(absl::StripPrefix(v1::Field_Name(EncodeField(field.id)), "FIELD_"));
    const FieldInfo* named = FindField(name);
    if (named == nullptr) named = FindField("OXM_OF_" + name);
    if (named == nullptr) named = FindField("NXM_NX_" + name);
    EXPECT_EQ(named, &field) << name;
  }
  EXPECT_EQ(kAllTiers.size(), v1::Tier_MAX);
  for (const TierKind tier : kAllTiers) {
    EXPECT_EQ(v1::Tier_Name(static_cast<int>(tier)),
              "TIER_" + absl::AsciiStrToUpper(absl::StrReplaceAll(TierName(tier), {{"-", "_"}})));
  }
  using enum action::PacketInReason;
  EXPECT_EQ(static_cast<int>(kAction), v1::PACKET_IN_REASON_ACTION);
  EXPECT_EQ(static_cast<int>(kNoMatch), v1::PACKET_IN_REASON_NO_MATCH);
  EXPECT_EQ(static_cast<int>(kInvalidTtl), v1::PACKET_IN_REASON_INVALID_TTL);
  EXPECT_EQ(static_cast<int>(kBfd), v1::PACKET_IN_REASON_BFD);
  EXPECT_EQ(static_cast<int>(kBfd), v1::PacketInReason_MAX);
}

// The round trips through the API and rule text cover only what these rules have.
TEST(Codec, RandomRulesHaveEveryActionOfTheApi) {
  std::mt19937_64 random(1);
  std::set<v1::Action::KindCase> kinds;
  for (int i = 0; i < 5000; ++i) {
    for (const v1::Action& each : EncodeActions(RandomRule(random).actions))
      kinds.insert(each.kind_case());
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Action::variant>);
  EXPECT_EQ(kinds.size(), v1::Action::descriptor()->FindOneofByName("kind")->field_count());
}

TEST(Codec, EachKindOfResourceIsNamedAlikeEverywhere) {
  for (const ResourceInfo& resource : kResources) {
    EXPECT_EQ(v1::EntityKind_Name(EncodeKind(resource.kind)),
              "ENTITY_KIND_" + absl::AsciiStrToUpper(resource.name));
    const v1::Entity entity = EncodeRef({resource.kind, "edge", 7});
    const std::optional<ResourceRef> ref = RefOf(entity);
    ASSERT_TRUE(ref.has_value()) << resource.name;
    EXPECT_EQ(ref->kind, resource.kind);
    EXPECT_EQ(ref->bridge, resource.in_bridge ? "edge" : "");
    EXPECT_EQ(ref->id, 7);
    EXPECT_EQ(v1::Entity::descriptor()->FindFieldByNumber(entity.kind_case())->name(),
              resource.name);
  }
}

TEST(Codec, EveryRuleSurvivesEncoding) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20000; ++i) {
    const RuleSpec rule = RandomRule(random);
    const v1::Rule message = EncodeRule(rule);
    ASSERT_EQ(RefuseUnknownFields(message), absl::OkStatus());
    const absl::StatusOr<RuleSpec> decoded = DecodeRule(message, Resolve);
    ASSERT_TRUE(decoded.ok() && *decoded == rule) << FormatRule(rule) << ": " << decoded.status();
  }
}

TEST(Codec, EveryFieldSurvivesEncodingAndPrintingUnderEachOfItsNames) {
  for (const FieldInfo& field : AllFields()) {
    const Actions move = {action::Move{{field.id, 0, 1}, {Field::kReg0, 0, 1}}};
    EXPECT_EQ(EncodeActions(move)[0].move().from().field(), field.api_number);
    EXPECT_EQ(*DecodeActions(EncodeActions(move), Resolve), move) << field.name;

    // A bucket's actions need no prerequisites.
    const auto parse = [](absl::string_view text) {
      const auto group = ParseResource(
          ResourceKind::kGroup, absl::StrCat("group_id=1,type=all,bucket=actions=", text), {});
      return group.ok() ? std::get<GroupSpec>(*group).buckets.at(0).actions : Actions();
    };
    EXPECT_EQ(parse(FormatActions(move)), move) << field.name;
    for (const absl::string_view name : field.Names())
      EXPECT_EQ(parse(absl::StrCat("move:", name, "[0]->reg0[0]")), move) << name;
  }
}

TEST(Codec, SelectorsSurviveEncoding) {
  for (const char* text : {"", "table=0,priority=0,out_port=0", "cookie=1/3,tcp,out_port=LOCAL"}) {
    RuleFilter filter = *ParseRuleFilter(text);
    filter.strict = filter.cookie != 0;
    EXPECT_EQ(*DecodeSelector(EncodeSelector(filter), Resolve), filter) << text;
  }
  for (const char* text : {"table: 255", "priority: 65536", "out_port {}", "match { fields {} }"}) {
    EXPECT_FALSE(DecodeSelector(FromText<v1::RuleSelector>(text), Resolve).ok()) << text;
  }
}

TEST(Codec, OnlyAFlowMayMaskAnyField) {
  Match match = ParseRule("ip,nw_ttl=0 actions=")->match;
  match.mask.ip_ttl = 0xfe;
  EXPECT_EQ(*DecodeFlowMatch(EncodeMatch(match)), match);
  EXPECT_THAT(DecodeMatch(EncodeMatch(match), Resolve).status().ToString(),
              HasSubstr("nw_ttl cannot be masked"));
}

TEST(Codec, APacketsFieldsNeedNoPrerequisites) {
  Match fields;
  fields.Add({Field::kCtIpv4Src, 0x0a000001, 0xffffffff});
  EXPECT_EQ(*DecodeFlowMatch(EncodeMatch(fields)), fields);
  EXPECT_THAT(DecodeMatch(EncodeMatch(fields), Resolve).status().ToString(),
              HasSubstr("ct_nw_src needs ip"));
}

TEST(Codec, KeepsPauseAndTheFlagsOfNat) {
  EXPECT_EQ(Decoded("match { fields { field { field: FIELD_ETH_TYPE } value { number: 0x800 } } } "
                    "actions { controller { pause: true } } "
                    "actions { ct { nat { side: SIDE_SOURCE persistent: true } } } "
                    "actions { ct { nat { side: SIDE_SOURCE hash: true } } }"),
            "table=0, priority=32768,ip "
            "actions=controller(pause),ct(nat(src,persistent)),ct(nat(src,hash))");
}

TEST(Codec, FillsInDefaults) {
  EXPECT_EQ(Decoded(""), "table=0, priority=32768 actions=drop");
  EXPECT_EQ(
      Decoded(
          "priority: 0 actions { push_vlan {} } actions { controller {} } "
          "actions { controller { max_length: 0 } } actions { output { port { name: 'vm1' } } }"),
      "table=0, priority=0 actions=push_vlan:0x8100,CONTROLLER:65535,CONTROLLER:0,output:7");
}

TEST(Codec, ReadsEveryFormOfATerm) {
  for (const auto& [term, text] : Cases{
           {"field { field: FIELD_IN_PORT } value { port_name: 'vm1' }", ",in_port=7 "},
           {R"(field { field: FIELD_IP_TTL } value { bytes: '\0\0\5' })", ",nw_ttl=5 "},
           {"field { field: FIELD_IPV6_DST } value { number: 1 }", ",ipv6_dst=::1 "},
           {"field { field: FIELD_IPV6_DST offset: 112 } value { number: 0xfd00 }", "=fd00::/16 "},
           {"field { field: FIELD_VLAN_TCI offset: 4 width: 8 } value { number: 0xab } "
            "mask { number: 0xf0 }",
            ",vlan_tci=0x0a00/0x0f00 "},
       }) {
    EXPECT_THAT(DecodedTerm(term), HasSubstr(text));
  }
}

TEST(Codec, RefusesABadTerm) {
  for (const auto& [term, error] : Cases{
           {"value { number: 1 }", "the field is not set"},
           {"field { field: 257 } value { number: 1 }", "unknown field 257"},
           {"field { field: -1 } value { number: 1 }", "unknown field -1"},
           {"field { field: FIELD_IP_TTL }", "value: it is not set"},
           {"field { field: FIELD_IP_TTL } value { bytes: '' }", "no bytes"},
           {"field { field: FIELD_IP_TTL } value { number: 256 }", "value: it is out of range"},
           {"field { field: FIELD_IP_TTL } value { port_name: 'vm1' }", "not take a port's name"},
           {"field { field: FIELD_IPV6_SRC } value { bytes: '0123456789abcdefg' }", "out of range"},
           {"field { field: FIELD_VLAN_TCI width: 2 } value { number: 4 }", "for 2 bits"},
           {"field { field: FIELD_VLAN_TCI offset: 16 } value { number: 0 }", "reach outside"},
           {"field { field: FIELD_VLAN_TCI offset: 1 width: 4294967295 } value { number: 0 }",
            "reach outside"},
           {"field { field: FIELD_VLAN_TCI } value { number: 0 } mask {}", "mask: it is not set"},
           {"field { field: FIELD_IN_PORT } value { number: 0 } mask { port_name: 'vm1' }",
            "mask: "},
           {"field { field: FIELD_TCP_DST } value { number: 80 }", "tcp_dst needs tcp"},
           {"field { field: FIELD_VLAN_VID } value { number: 5 }", "vlan_vid=4101"},
           {"field { field: FIELD_ETH_TYPE } value { number: 0x800 }", "contradicts"},
       }) {
    EXPECT_THAT(DecodedTerm(term), StartsWith("INVALID_ARGUMENT: match.fields[1]: ")) << term;
    EXPECT_THAT(DecodedTerm(term), HasSubstr(error));
  }
}

TEST(Codec, RefusesABadRule) {
  for (const auto& [rule, error] : Cases{
           {"table: 255", "table 255 is out of range"},
           {"priority: 65536", "priority 65536"},
           {"idle_timeout: 65536", "idle_timeout 65536"},
           {"hard_timeout: 65536", "hard_timeout 65536"},
           {"pin: 6", "pin: unknown tier 6"},
           {"actions { all {} } actions {}", "actions[1]: the action's kind is not set"},
           {"actions { output {} }", "actions[0]: the port has neither"},
           {"actions { output { port { number: 65537 } } }", "actions[0]: port 65537"},
           {"actions { controller { controller_id: 65536 } }", "actions[0]: controller_id"},
           {"actions { controller { max_length: 65536 } }", "actions[0]: max_length"},
           {"actions { controller { reason: 5 } }", "actions[0]: unknown reason"},
           {"actions { controller { reason: 4 } }", "actions[0]: only the switch itself"},
           {"actions { goto_table { table: 257 } }", "actions[0]: table 257"},
           {"actions { goto_table { table: 1 } } actions { all {} }",
            "actions[1]: goto_table must"},
           {"actions { push_vlan { eth_type: 0x18100 } }", "actions[0]: eth_type"},
           {"actions { set_field { bits { field { field: FIELD_IP_TTL } value { number: 1 } } } }",
            "actions[0]: setting nw_ttl needs"},
       }) {
    EXPECT_THAT(Decoded(rule), StartsWith(std::string("INVALID_ARGUMENT: ") + error));
  }
  EXPECT_EQ(Decoded("actions { output { port { name: 'vm2' } } }"),
            "NOT_FOUND: actions[0]: the bridge has no port named 'vm2'");
}

TEST(Codec, FindsWhatIsUnknownAtAnyDepth) {
  const auto known = FromText<v1::WriteRequest>(R"pb(
    reconcile { kinds: ENTITY_KIND_RULE }
    updates { upsert { port { labels { key: "a" value: "b" } } } }
    updates {
      insert {
        rule {
          match { fields { field { field: FIELD_IN_PORT } } }
          actions { flood {} }
        }
      }
    }
  )pb");
  EXPECT_EQ(RefuseUnknownFields(known), absl::OkStatus());

  const auto error_after = [&](auto change) {
    v1::WriteRequest request = known;
    change(request, *request.mutable_updates(1)->mutable_insert()->mutable_rule());
    std::string error(RefuseUnknownFields(request).message());
    if (request.reconcile().kinds_size() == 1) request.clear_reconcile();  // Its field is packed.
    EXPECT_EQ(SurelyHasNoUnknownFields(request.SerializeAsString()), error.empty()) << error;
    return error;
  };
  const auto extend = [](google::protobuf::Message& message) {
    message.GetReflection()->MutableUnknownFields(&message)->AddVarint(99, 1);
  };
  EXPECT_EQ(error_after([](auto&, auto&) {}), "");
  EXPECT_THAT(error_after([](auto&, auto& rule) {
                rule.GetReflection()->MutableUnknownFields(&rule)->AddFixed32(1, 1);
              }),
              StartsWith("updates[1].insert.rule: unknown field number 1"));
  EXPECT_THAT(error_after([&](auto& request, auto&) { extend(request); }),
              StartsWith("unknown field number 99 in WriteRequest"));
  EXPECT_THAT(
      error_after([&](auto&, auto& rule) { extend(*rule.mutable_actions(0)->mutable_flood()); }),
      StartsWith("updates[1].insert.rule.actions[0].flood: unknown field number 99"));
  EXPECT_THAT(
      error_after([](auto&, auto& rule) {
        rule.mutable_match()->mutable_fields(0)->mutable_field()->set_field(v1::Field{200});
      }),
      StartsWith("updates[1].insert.rule.match.fields[0].field.field: unknown Field value"));
  EXPECT_THAT(error_after([](auto& request, auto&) {
                request.mutable_reconcile()->add_kinds(v1::EntityKind{9});
              }),
              StartsWith("reconcile.kinds[1]: unknown EntityKind value 9"));
}

}  // namespace
}  // namespace flowtier
