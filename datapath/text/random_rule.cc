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
    Actions actions;
    for (size_t tries = Below(8); tries > 0; --tries) {
      actions.push_back(AnyAction());
      if (!ValidateActions(actions, rule.match, rule.table).ok()) actions.pop_back();
    }
    rule.actions = std::move(actions);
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

  Slice AnySlice(uint8_t width = 0) {
    const FieldInfo& field = AllFields()[Below(AllFields().size())];
    if (width == 0) width = Below(2) == 0 ? field.bits : 1 + Below(field.bits);
    return {field.id, static_cast<uint8_t>(Below(std::max(field.bits - width, 0) + 1)), width};
  }

  template <typename T>
  std::optional<T> Maybe(T value) {
    return Below(2) == 0 ? std::optional(value) : std::nullopt;
  }

  action::Ct AnyCt() {
    action::Ct ct = {.commit = Below(2) == 0,
                     .force = Below(8) == 0,
                     .table = Maybe(Number<uint8_t>()),
                     .zone_field = Maybe(AnySlice(16))};
    if (!ct.zone_field) ct.zone = Number<uint16_t>();
    if (Below(3) == 0)
      ct.exec = {action::SetField{{Field::kCtMark, 1, 3}},
                 action::Move{AnySlice(8), {Field::kCtLabel, 100, 8}}};
    if (Below(2) == 0) return ct;
    action::Nat nat = {.side = static_cast<action::Nat::Side>(Below(3)),
                       .persistent = Below(4) == 0,
                       .hash = Below(4) == 0};
    if (nat.side != action::Nat::Side::kNone) {
      const bool ipv6 = Below(2) == 0;
      nat.random = Below(2) == 0;
      nat.first_address = ipv6 ? Wide() : Number<uint32_t>();
      nat.last_address = nat.first_address | Below(4);
      nat.ipv6 = ipv6 && nat.last_address != 0;
      nat.first_port = Number<uint16_t>();
      nat.last_port = nat.first_port | Below(4);
    }
    ct.nat = Boxed(nat);
    return ct;
  }

  action::Learn AnyLearn() {
    using Part = action::Learn::Part;
    action::Learn learn = {Number<uint8_t>(),  Number<uint16_t>(), Number<uint16_t>(),
                           Number<uint16_t>(), Number<uint64_t>(), Number<uint32_t>(),
                           Below(2) == 0,      Maybe(AnySlice(1))};
    while (Below(3) != 0) {
      const auto kind = static_cast<Part::Kind>(1 + Below(3));
      Part part = {kind, kind == Part::Kind::kOutput ? Slice() : AnySlice()};
      part.from = kind == Part::Kind::kOutput
                      ? AnySlice()
                      : Maybe(Below(2) == 0 ? part.to : AnySlice(part.to.width));
      if (!part.from) part.value = Wide() & part.to.Largest();
      learn.parts.push_back(part);
    }
    return learn;
  }

  Action AnyService() {
    const Slice from = AnySlice();
    if (Below(8) == 0) return action::Clone{{AnyAction(), AnyAction()}};
    return OneOf<Action>(
        {action::Resubmit{Maybe(PortNumber{Number<uint8_t>()}), Maybe(Number<uint8_t>())},
         action::Move{from, AnySlice(from.width)}, action::OutputField{from},
         action::Conjunction{Number<uint32_t>(), 1, Number<uint8_t>()}, action::Normal{},
         action::Group{Number<uint32_t>() / 2}, action::Meter{Number<uint32_t>() / 2 + 1},
         action::CtClear{}, AnyCt(), AnyLearn()});
  }

  Action AnyExtension() {
    const Slice slice = AnySlice();
    action::Bundle bundle = {
        .to = Maybe(AnySlice(16)),
        .hash_fields = static_cast<uint16_t>(Below(action::Bundle::kHashFields)),
        .hash_basis = Number<uint16_t>()};
    while (Below(3) != 0) bundle.members.push_back(PortNumber{Number<uint8_t>()});
    if (Below(8) == 0) return action::WriteActions{{AnyAction(), AnyAction()}};
    return OneOf<Action>({action::Push{slice}, action::Pop{slice},
                          action::Note{std::string(6 + 8 * Below(2), Number<char>())},
                          action::CheckLength{Number<uint16_t>(), AnySlice(1)},
                          action::SetQueue{Number<uint16_t>()}, action::PopQueue{}, bundle,
                          action::ClearActions{},
                          action::Sample{Number<uint16_t>(), Number<uint32_t>(), Number<uint32_t>(),
                                         Number<uint32_t>()}});
  }

  Action AnyAction() {
    if (Below(8) == 0) return AnyExtension();
    if (Below(4) == 0) return AnyService();
    if (Below(2) == 0) return action::SetField{AnyBits(), Below(2) == 0};
    action::Controller controller = {
        .id = Number<uint16_t>(),
        .max_length = Number<uint16_t>(),
        .reason = static_cast<action::PacketInReason>(1 + Below(3)),
        .pause = Below(4) == 0,
        .meter = Below(4) == 0 ? Number<uint16_t>() : 0U,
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
