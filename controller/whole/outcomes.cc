#include "controller/whole/outcomes.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "controller/placement/usual_packets.h"
#include "controller/whole/table_profile.h"
#include "datapath/translate/translate.h"

namespace flowtier {
namespace {

using Ttl = WholeTable::Ttl;

constexpr size_t kMostEntrances = 64;  // For each port.
constexpr absl::string_view kTooMany = "there are too many combinations of port and actions";

bool LeadsOn(const Actions& actions) {
  bool leads = false;
  const auto note = [&](const auto& /*action*/) { leads = true; };
  ForEachAction<action::GotoTable>(actions, note);
  ForEachAction<action::Resubmit>(actions, note);
  return leads;
}

// Unset if no packet matches both.
std::optional<Match> Intersect(const Match& a, const Match& b) {
  if (!a.value.Agrees(b.value, a.mask & b.mask)) return std::nullopt;
  return Match{a.value | b.value, a.mask | b.mask};
}

class Planner {
 public:
  Planner(const Pipeline& pipeline, const Pipeline::Bridge& bridge, const Pivot& pivot,
          const TierList& tiers)
      : pipeline_(pipeline), pivot_(pivot), tiers_(tiers) {
    for (const auto& [number, table] : bridge.tables) {
      if (pivot.table == 0 || table->Size() >= TableProfile::kLeastRules) continue;
      std::vector<Match>& leads = leads_.emplace_back();
      table->ForEach({}, [&](const RulePtr& rule) {
        if (LeadsOn(rule->spec.actions)) leads.push_back(rule->spec.match);
      });
    }
  }

  void PlanPort(PortNumber number, PortId port, const ActionClasses& classes) {
    port_ = port;
    for (const Match& entrance : Entrances(number)) {
      for (class_ = 0; class_ < classes.All().size(); ++class_) {
        pivot_.rule = classes.All()[class_].example;
        Match type;
        if (pivot_.rule != nullptr) {
          type.value.eth_type = pivot_.rule->spec.match.value.eth_type;
          type.mask.eth_type = pivot_.rule->spec.match.mask.eth_type;
        } else if (class_ != ActionClasses::kMiss) {
          continue;
        }
        if (const std::optional<Match> region = Intersect(entrance, type)) Add(*region, Ttl::kAny);
      }
    }
  }

  OutcomePlan Take() && { return std::move(plan_); }

 private:
  FlowKey KeyOf(const Match& region) const {
    FlowKey key = region.value;
    key.in_port = htons(Raw(port_));
    return key;
  }

  // The kinds of packet that reach the table: all of the port's, or those of the rules on the way.
  std::vector<Match> Entrances(PortNumber number) const {
    std::vector<Match> found(1);
    found[0].Add({Field::kInPort, Raw(number), 0xffff});
    for (const std::vector<Match>& table : leads_) {
      const size_t earlier = found.size();
      for (const Match& lead : table) {
        for (size_t i = 0; i < earlier && found.size() < kMostEntrances; ++i) {
          const std::optional<Match> both = Intersect(found[i], lead);
          if (both && std::ranges::count(found, *both) == 0) found.push_back(*both);
        }
      }
    }
    std::erase_if(found, [&](const Match& entrance) {
      Pivot miss = {.table = pivot_.table};
      TranslateAround(pipeline_, KeyOf(entrance), entrance.mask, miss);
      return !miss.reached;
    });
    return found;
  }

  void Add(const Match& region, Ttl ttl) {
    if (++tries_ > 4 * kMostOutcomes) return Refuse(kTooMany);
    Pivot pivot = pivot_;
    pivot.ttl_expires = ttl == Ttl::kExpires;
    const FlowKey key = KeyOf(region);
    Verdict verdict = TranslateAround(pipeline_, key, region.mask, pivot);
    plan_.crosses_bridges |= verdict.basis->crosses_bridges;
    const FlowKey consulted = verdict.basis->consulted;
    for (const Field open : kOpenFields) {
      const FieldInfo& field = Describe(open);
      if (field.Get(consulted & ~region.mask) == 0) continue;
      for (const int value : UsualValues(open, key)) {
        Add({region.value | field.Place(value), region.mask | field.Mask()}, ttl);
      }
      return;
    }
    if (!pivot.reached) return;
    if (const char* why = WhyNot(pivot, verdict, region)) return Refuse(why);
    if (pivot.met_dec_ttl && ttl == Ttl::kAny) {
      Add(region, Ttl::kExpires);
      ttl = Ttl::kLasts;
    }
    Keep({class_,
          ttl,
          {region.value, consulted},
          {key, std::make_shared<const FlowKey>(consulted), std::move(verdict)}});
  }

  const char* WhyNot(const Pivot& pivot, const Verdict& verdict, const Match& region) const {
    if (pivot.failure != nullptr) return pivot.failure;
    if (verdict.Uncacheable() != nullptr) return verdict.Uncacheable();
    if (verdict.IsStaged()) return "its packets meet ct or a select group";
    if (verdict.Pin() || (pivot.rule != nullptr && pivot.rule->spec.pin)) return "a rule has a pin";
    if (pipeline_.MayBeTaught(*verdict.basis)) return "rules are learned into a table on its way";
    if (IsArbitrary(verdict, region.mask)) {
      return "other tables or the actions depend on its addresses or ports, or on learned state";
    }
    return nullptr;
  }

  void Keep(Outcome outcome) {
    if (plan_.outcomes.size() == kMostOutcomes) return Refuse(kTooMany);
    std::string why;
    tiers_.ForEach([&](const Tier& tier) {
      if (tier.Traits().whole_table_hook == 0) return;
      const absl::Status accepted = tier.Accepts(outcome.flow);
      if (accepted.ok()) outcome.hooks |= tier.Traits().whole_table_hook;
      why = std::string(accepted.message());
    });
    if (outcome.hooks == 0) return Refuse(why);
    if (planned_.insert(outcome.Identify()).second) plan_.outcomes.push_back(std::move(outcome));
  }

  void Refuse(absl::string_view why) { plan_.refusals.try_emplace({class_, port_}, why); }

  const Pipeline& pipeline_;
  Pivot pivot_;
  const TierList& tiers_;
  std::vector<std::vector<Match>> leads_;  // By table: the rules that go on to another.
  PortId port_{};
  uint32_t class_ = 0;
  size_t tries_ = 0;
  absl::flat_hash_set<Outcome::Identity> planned_;
  OutcomePlan plan_;
};

}  // namespace

TierKind Outcome::FastestTier() const {
  const auto runs_it = [&](const TierTraits& tier) { return (tier.whole_table_hook & hooks) != 0; };
  return std::ranges::find_if(kTierTraits, runs_it)->kind;
}

bool Outcome::Covers(const FlowKey& key) const {
  return key.Agrees(flow.key, *flow.mask) &&
         (ttl == Ttl::kAny || (ttl == Ttl::kExpires) == (key.ip_ttl <= 1));
}

bool Outcome::SameAs(const Outcome& other) const {
  const auto deeds = [](const Outcome& outcome) {
    const Verdict& verdict = outcome.flow.verdict;
    const Dependencies& dependencies = verdict.dependencies.OrDefault();
    return std::tie(outcome.hooks, verdict.steps, verdict.drop_reason, verdict.rules,
                    dependencies.patches, dependencies.buckets, dependencies.lost_copies,
                    dependencies.longest);
  };
  return deeds(*this) == deeds(other);
}

OutcomePlan PlanOutcomes(const Pipeline& pipeline, const Pipeline::Bridge& bridge, uint8_t table,
                         const FlowKey& matched, const ActionClasses& classes,
                         const TierList& tiers) {
  Planner planner(pipeline, bridge, {.table = table, .matched = matched}, tiers);
  for (const auto& [number, id] : bridge.ports) {
    if (!pipeline.FindPort(id)->patch) planner.PlanPort(number, id, classes);
  }
  return std::move(planner).Take();
}

}  // namespace flowtier
