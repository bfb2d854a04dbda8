#include "datapath/rule.h"

#include <linux/if_ether.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace flowtier {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Walks an action list, keeping track of what is certain about the packet at each point.
class Validator {
 public:
  Validator(const Match& match, std::optional<uint8_t> table) : known_(match), table_(table) {}

  absl::Status Check(const Action& next) {
    if (ended_) return Invalid("goto_table must be the last action");
    return std::visit(*this, next);
  }

  absl::Status operator()(action::Output output) const {
    if (output.port <= kMaxPortNumber || output.port == kLocalPort) return absl::OkStatus();
    return Invalid("port ", Raw(output.port), " is out of range: the largest is ",
                   Raw(kMaxPortNumber));
  }

  absl::Status operator()(const action::Controller& controller) const {
    if (controller.userdata.size() <= kMaxUserdata) return absl::OkStatus();
    return Invalid("userdata is longer than ", kMaxUserdata, " bytes");
  }

  absl::Status operator()(action::GotoTable go) {
    ended_ = true;
    if (go.table > kMaxTable) return Invalid("the last table is ", kMaxTable);
    if (table_ && go.table <= *table_) {
      return Invalid("goto_table must go to a later table than this rule's, ", *table_);
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const action::SetField& set) {
    const FieldInfo& field = Describe(set.bits.field);
    if (!field.writable) return Invalid(field.name, " is read-only");
    if (set.bits.mask > field.AllOnes() || (set.bits.value & ~set.bits.mask) != 0) {
      return Invalid(field.name, " is out of range: it has ", field.bits, " bits");
    }
    if (set.bits.mask == 0) return Invalid("the mask leaves nothing of ", field.name, " to set");
    if (field.id == Field::kVlanVid && (set.bits.mask & ~set.bits.value & FT_VLAN_PRESENT) != 0) {
      return Invalid("a value for vlan_vid must include 0x1000, which marks the tag; write ",
                     static_cast<int>(set.bits.value | FT_VLAN_PRESENT));
    }
    // vlan_vid can be matched in any frame, since it includes the "present" bit, but not set.
    const Prerequisite needs =
        field.id == Field::kVlanVid ? Prerequisite::kVlan : field.prerequisite;
    if (!known_.Implies(needs) && !set.if_present) {
      return Invalid("setting ", field.name, " needs ", PrerequisiteText(needs), " in the match",
                     needs == Prerequisite::kVlan ? ", or push_vlan before it" : "");
    }
    if (field.id == Field::kVlanTci || field.id == Field::kVlanVid) Learn(set.bits);
    return absl::OkStatus();
  }

  absl::Status operator()(action::PushVlan push) {
    if (push.tpid != ETH_P_8021Q && push.tpid != ETH_P_8021AD) {
      return Invalid(absl::StrFormat("push_vlan takes 0x8100 or 0x88a8, not %#x", push.tpid));
    }
    if (++pushed_ > FT_MAX_VLANS) return Invalid("a frame holds at most two VLAN tags");
    tagged_beneath_ = known_.Implies(Prerequisite::kVlan);
    Learn({Field::kVlanTci, FT_VLAN_PRESENT, FT_VLAN_PRESENT});
    return absl::OkStatus();
  }

  absl::Status operator()(action::PopVlan /*pop*/) {
    pushed_ = std::max(pushed_ - 1, 0);
    Learn({Field::kVlanTci, tagged_beneath_ ? FT_VLAN_PRESENT : 0, FT_VLAN_PRESENT});
    tagged_beneath_ = false;
    return absl::OkStatus();
  }

  absl::Status operator()(const auto& /*always_valid*/) const { return absl::OkStatus(); }

 private:
  void Learn(const FieldBits& bits) {
    const FieldInfo& field = Describe(bits.field);
    known_.value.Assign(field.Place(bits.value), field.Place(bits.mask));
    known_.mask |= field.Place(bits.mask);
  }

  Match known_;
  std::optional<uint8_t> table_;
  int pushed_ = 0;
  bool tagged_beneath_ = false;
  bool ended_ = false;
};

}  // namespace

absl::Status ValidateActions(const Actions& actions, const Match& match,
                             std::optional<uint8_t> table, size_t* bad_action) {
  Validator validator(match, table);
  for (size_t i = 0; i < actions.size(); ++i) {
    absl::Status status = i < kMaxActions ? validator.Check(actions[i])
                                          : Invalid("more than ", kMaxActions, " actions");
    if (status.ok()) continue;
    if (bad_action != nullptr) *bad_action = i;
    return status;
  }
  return absl::OkStatus();
}

bool RuleFilter::Selects(const RuleSpec& rule) const {
  if (table && rule.table != *table) return false;
  if ((priority || strict) && rule.priority != priority.value_or(kDefaultPriority)) return false;
  if (((rule.cookie ^ cookie) & cookie_mask) != 0) return false;
  if (out_port && std::ranges::count(rule.actions, Action{action::Output{*out_port}}) == 0) {
    return false;
  }
  return strict ? match == rule.match : match.Contains(rule.match);
}

}  // namespace flowtier
