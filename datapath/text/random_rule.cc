#include "datapath/text/random_rule.h"

#include <initializer_list>
#include <vector>

namespace flowtier {
namespace {

// Proposes terms and actions blindly, and keeps those that validation accepts.
class Generator {
 public:
  explicit Generator(std::mt19937_64& random) : random_(random) {}

  RuleSpec Rule() {
    RuleSpec rule = {
        .match = AnyMatch(),
        .cookie = Number<uint64_t>(),
        .priority = Number<uint16_t>(),
        .idle_timeout = Number<uint16_t>(),
        .hard_timeout = Number<uint16_t>(),
        .table = static_cast<uint8_t>(Below(kMaxTable + 1)),
    };
    if (Below(4) == 0) rule.pin = kAllTiers[Below(kAllTiers.size())];
    for (size_t tries = Below(8); tries > 0; --tries) {
      rule.actions.push_back(AnyAction());
      if (!ValidateActions(rule.actions, rule.match, rule.table).ok()) rule.actions.pop_back();
    }
    return rule;
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }

  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  // Favours the values that get a spelling of their own.
  FieldValue Wide() {
    const FieldValue ones = absl::Uint128Max();
    return OneOf<FieldValue>({0, ones, ones - 1, Below(8), absl::MakeUint128(random_(), random_()),
                              absl::MakeUint128(random_(), random_())});
  }

  template <typename Integer>
  Integer Number() {
    return static_cast<Integer>(Wide());
  }

  FieldBits AnyBits() {
    const FieldInfo& field = AllFields()[Below(AllFields().size())];
    const FieldValue ones = field.AllOnes();
    FieldValue mask = ones & OneOf<FieldValue>({ones, ones, ones << Below(field.bits), Wide()});
    if (field.id == Field::kVlanTci) mask = OneOf<FieldValue>({mask, 0x1fff, 0xf000});
    return {field.id, Wide() & mask, mask};
  }

  Match AnyMatch() {
    std::vector<FieldBits> terms;
    const auto propose = [&](const FieldBits& term) {
      terms.push_back(term);
      if (!Match::FromTerms(terms).ok()) terms.pop_back();
    };
    if (Below(8) != 0) {
      propose({Field::kEthType, OneOf({0x0800, 0x0800, 0x86dd, 0x86dd, 0x0806, 0x8035}), 0xffff});
    }
    if (Below(4) != 0) propose({Field::kIpProto, OneOf({1, 6, 17, 58, 132}), 0xff});
    for (size_t tries = Below(20); tries > 0; --tries) propose(AnyBits());
    return *Match::FromTerms(terms);
  }

  Action AnyAction() {
    if (Below(2) == 0) return action::SetField{AnyBits(), Below(2) == 0};
    action::Controller controller = {
        .id = Number<uint16_t>(),
        .max_length = Number<uint16_t>(),
        .reason = static_cast<action::PacketInReason>(1 + Below(3)),
    };
    while (Below(2) == 0) controller.userdata.push_back(Number<char>());
    return OneOf<Action>({action::Output{PortNumber{Number<uint16_t>()}}, action::InPort{},
                          action::Flood{}, action::All{}, action::Host{}, controller,
                          action::GotoTable{Number<uint8_t>()}, action::DecTtl{},
                          action::PushVlan{OneOf<uint16_t>({0x8100, 0x88a8})}, action::PopVlan{}});
  }

  std::mt19937_64& random_;
};

}  // namespace

RuleSpec RandomRule(std::mt19937_64& random) { return Generator(random).Rule(); }

}  // namespace flowtier
