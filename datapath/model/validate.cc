// The checks that every action list passes, however it was written.

#include <linux/if_ether.h>

#include <algorithm>
#include <concepts>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "datapath/base/status_macros.h"
#include "datapath/model/action_set.h"
#include "datapath/model/rule.h"

namespace flowtier {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

template <typename T, typename... Choices>
concept OneOf = (std::same_as<T, Choices> || ...);

// Walks an action list, keeping track of what is certain about the packet at each point.
class Validator {
 public:
  // With no match, nothing is known of the packet and nothing is asked of it.
  Validator(const std::optional<Match>& match, std::optional<uint8_t> table)
      : known_(match.value_or(Match())), any_packet_(!match), table_(table) {}

  absl::Status CheckAll(const Actions& actions, size_t* bad_action) {
    for (size_t i = 0; i < actions.size(); ++i) {
      absl::Status status = Check(actions[i], actions[0]);
      if (status.ok()) continue;
      if (bad_action != nullptr) *bad_action = i;
      return status;
    }
    return absl::OkStatus();
  }

  absl::Status operator()(action::Output output) const {
    if (output.port <= kMaxPortNumber || output.port == kLocalPort) return absl::OkStatus();
    return Invalid("port ", Raw(output.port), " is out of range: the largest is ",
                   Raw(kMaxPortNumber));
  }

  absl::Status operator()(const action::Controller& controller) const {
    if (!IsForControllers(controller.reason))
      return Invalid("only the switch itself gives the reason bfd");
    if (controller.userdata.size() <= kMaxUserdata) return absl::OkStatus();
    return Invalid("userdata is longer than ", kMaxUserdata, " bytes");
  }

  absl::Status operator()(action::GotoTable go) {
    ended_ = true;
    if (nesting_ > 0 || (any_packet_ && !table_))
      return Invalid("goto_table is only for a rule's own list; use resubmit");
    if (go.table > kMaxTable) return Invalid("the last table is ", kMaxTable);
    if (table_ && go.table <= *table_) {
      return Invalid("goto_table must go to a later table than this rule's, ", *table_);
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const action::SetField& set) {
    const FieldInfo& field = Describe(set.bits.field);
    if (!field.writable) return Invalid(field.name, " is read-only");
    if ((field.category == Category::kConnection) != in_exec_) {
      return in_exec_ ? Invalid("exec can set only ct_mark and ct_label")
                      : Invalid(field.name, " can be set only in ct(commit,exec(...))");
    }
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
    if (!Knows(needs) && !set.if_present) {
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

  absl::Status operator()(action::Resubmit resubmit) const {
    if (!resubmit.in_port && !resubmit.table) return Invalid("resubmit needs a port or a table");
    if (resubmit.table > kMaxTable) return Invalid("the last table is ", kMaxTable);
    const PortNumber port = resubmit.in_port.value_or(kNoPort);
    return port >= kControllerPort ? absl::OkStatus() : (*this)(action::Output{port});
  }

  absl::Status operator()(action::Move move) {
    RETURN_IF_ERROR(CheckRead(move.from));
    RETURN_IF_ERROR(CheckWidths(move.from, move.to));
    return CheckWrite(move.to);
  }

  absl::Status operator()(action::OutputField output) const { return CheckRead(output.from); }

  absl::Status operator()(const action::Clone& clone) { return CheckNested(clone.actions, false); }

  absl::Status operator()(action::Conjunction conjunction) const {
    if (!table_ || any_packet_ || nesting_ > 0)
      return Invalid("conjunction is only for a rule's own list");
    if (known_.metadata.OrDefault().mask.conj_id != 0)
      return Invalid("a clause cannot match on conj_id");
    if (conjunction.clauses < 2 || conjunction.clauses > 64) {
      return Invalid("a conjunction has 2 to 64 clauses");
    }
    if (conjunction.clause < 1 || conjunction.clause > conjunction.clauses) {
      return Invalid("the clause must be 1 to ", conjunction.clauses);
    }
    return absl::OkStatus();
  }

  absl::Status operator()(const action::Ct& ct) {
    if (!Knows(Prerequisite::kIp)) return Invalid("ct needs ip or ipv6 in the match");
    if (ct.table > kMaxTable) return Invalid("the last table is ", kMaxTable);
    if (!ct.commit && (ct.force || !ct.exec.empty())) {
      return Invalid(ct.force ? "force" : "exec", " needs commit");
    }
    if (ct.zone_field) {
      RETURN_IF_ERROR(CheckRead(*ct.zone_field));
      if (ct.zone_field->width != 16) return Invalid("a zone has 16 bits, as in reg6[0..15]");
    }
    if (ct.nat) RETURN_IF_ERROR(CheckNat(*ct.nat));
    return CheckNested(ct.exec, true);
  }

  absl::Status operator()(const action::Learn& learn) {
    using Kind = action::Learn::Part::Kind;
    if (learn.table > kMaxTable) return Invalid("the last table is ", kMaxTable);
    if (learn.delete_learned && !table_)
      return Invalid("delete_learned is only for a rule's actions");
    if (learn.result) {
      if (learn.result->width != 1) return Invalid("result_dst must be one bit");
      RETURN_IF_ERROR(CheckWrite(*learn.result));
    }
    for (const auto& [kind, to, from, value] : learn.parts) {
      if (from) RETURN_IF_ERROR(CheckRead(*from));
      if (kind == Kind::kOutput) {
        if (!from) return Invalid("a learned output needs a field");
        continue;
      }
      RETURN_IF_ERROR(CheckWidths(from.value_or(to), to));
      if (value > to.Largest()) return Invalid("the value is out of range for ", to.width, " bits");
    }
    // What this rule's match says of a field, each of its packets will say too.
    const auto read = [&](Slice from) -> FieldValue {
      const FieldInfo& field = Describe(from.field);
      return field.IsMetadata() ? 0 : field.Get(known_.value) >> from.offset & from.Largest();
    };
    return WithContext(LearnedRule(learn, read).status(), "the rule that it would learn");
  }

  absl::Status operator()(action::Push push) const { return CheckRead(push.from); }
  absl::Status operator()(action::Pop pop) const { return CheckWrite(pop.to); }

  absl::Status operator()(const action::Note& note) const {
    if (note.bytes.size() <= kMaxUserdata) return absl::OkStatus();
    return Invalid("a note is longer than ", kMaxUserdata, " bytes");
  }

  absl::Status operator()(action::Sample sample) const {
    return sample.probability != 0 ? absl::OkStatus()
                                   : Invalid("sample needs a probability above 0");
  }

  absl::Status operator()(action::CheckLength check) const {
    if (check.result.width != 1) return Invalid("check_pkt_larger sets one bit");
    return CheckWrite(check.result);
  }

  absl::Status operator()(action::SetQueue queue) const {
    return queue.id <= kMaxQueue ? absl::OkStatus() : Invalid("the last queue is ", kMaxQueue);
  }

  absl::Status operator()(const action::Bundle& bundle) const {
    if (bundle.members.size() > kMaxBundleMembers)
      return Invalid("a bundle has at most ", kMaxBundleMembers, " members");
    for (const PortNumber member : bundle.members) RETURN_IF_ERROR((*this)(action::Output{member}));
    if (bundle.hash_fields >= action::Bundle::kHashFields)
      return Invalid("unknown hash_fields ", bundle.hash_fields);
    if (!bundle.to) return absl::OkStatus();
    if (bundle.to->width < 16) return Invalid("a port's number needs 16 bits or more");
    return CheckWrite(*bundle.to);
  }

  absl::Status operator()(const action::WriteActions& write) {
    if (nesting_ > 0) return Invalid("write_actions cannot be within another action");
    for (const Action& inner : write.actions) {
      if (!RankInSet(inner)) return Invalid("an action set cannot hold one of those actions");
    }
    return CheckNested(write.actions, false);
  }

  // They are named, so that a new action does not compile until somebody has thought of its checks.
  template <OneOf<action::InPort, action::Flood, action::All, action::Host, action::DecTtl,
                  action::Normal, action::Group, action::Meter, action::CtClear, action::PopQueue,
                  action::ClearActions>
                AlwaysValid>
  absl::Status operator()(AlwaysValid /*action*/) const {
    return absl::OkStatus();
  }

 private:
  bool Knows(Prerequisite prerequisite) const {
    return any_packet_ || known_.Implies(prerequisite);
  }

  absl::Status Check(const Action& next, const Action& first) {
    if (++count_ > kMaxActions) return Invalid("more than ", kMaxActions, " actions");
    if (ended_) return Invalid("goto_table must be the last action");
    const bool is_clause = std::holds_alternative<action::Conjunction>(first);
    if (std::holds_alternative<action::Conjunction>(next) != is_clause &&
        !std::holds_alternative<action::Note>(next)) {
      return Invalid("a rule with conjunction can have no other kind of action");
    }
    if (in_exec_ && !std::holds_alternative<action::SetField>(next) &&
        !std::holds_alternative<action::Move>(next)) {
      return Invalid("exec can set only ct_mark and ct_label");
    }
    return std::visit(*this, next);
  }

  absl::Status CheckNested(const Actions& actions, bool exec) {
    if (nesting_ == kMaxNesting)
      return Invalid("actions are nested more than ", kMaxNesting, " deep");
    Validator inner = *this;
    ++inner.nesting_;
    inner.in_exec_ = exec;
    absl::Status status = inner.CheckAll(actions, nullptr);
    count_ = inner.count_;
    return status;
  }

  static absl::Status CheckSlice(Slice slice) {
    const FieldInfo& field = Describe(slice.field);
    if (slice.width != 0 && slice.offset + slice.width <= field.bits) return absl::OkStatus();
    return Invalid("the bits reach outside ", field.name, ", which has ", field.bits);
  }

  static absl::Status CheckWidths(Slice from, Slice to) {
    if (from.width == to.width) return CheckSlice(to);
    return Invalid("the source has ", from.width, " bits, and the destination ", to.width);
  }

  absl::Status CheckRead(Slice slice) const {
    const FieldInfo& field = Describe(slice.field);
    if (Knows(field.prerequisite)) return CheckSlice(slice);
    return Invalid("reading ", field.name, " needs ", PrerequisiteText(field.prerequisite),
                   " in the match");
  }

  // Of a value that is not known yet.
  absl::Status CheckWrite(Slice slice) const {
    RETURN_IF_ERROR(CheckSlice(slice));
    return Validator(*this)(action::SetField{{slice.field, slice.Mask(), slice.Mask()}});
  }

  absl::Status CheckNat(const action::Nat& nat) const {
    if (nat.first_address > nat.last_address || nat.first_port > nat.last_port) {
      return Invalid("a range must begin with its lower end");
    }
    if ((nat.first_address == 0) != (nat.last_address == 0) ||
        (nat.first_port == 0) != (nat.last_port == 0)) {
      return Invalid("a range cannot begin with zero");
    }
    // Open vSwitch refuses these two flags without a side, but they do no harm.
    const action::Nat no_binding = {.persistent = nat.persistent, .hash = nat.hash};
    if (nat.side == action::Nat::Side::kNone && nat != no_binding)
      return Invalid("nat needs src or dst");
    if (nat.first_address == 0 || Knows(nat.ipv6 ? Prerequisite::kIpv6 : Prerequisite::kIpv4)) {
      return absl::OkStatus();
    }
    return Invalid("nat to an ", nat.ipv6 ? "IPv6 address needs ipv6" : "IPv4 address needs ip",
                   " in the match");
  }

  void Learn(const FieldBits& bits) {
    const FieldInfo& field = Describe(bits.field);
    known_.value.Assign(field.Place(bits.value), field.Place(bits.mask));
    known_.mask |= field.Place(bits.mask);
  }

  Match known_;
  bool any_packet_;
  std::optional<uint8_t> table_;
  size_t count_ = 0;
  int nesting_ = 0;
  bool in_exec_ = false;
  int pushed_ = 0;
  bool tagged_beneath_ = false;
  bool ended_ = false;
};

}  // namespace

absl::Status ValidateActions(const Actions& actions, const Match& match,
                             std::optional<uint8_t> table, size_t* bad_action) {
  return Validator(match, table).CheckAll(actions, bad_action);
}

absl::Status ValidateBucket(const Actions& actions, size_t* bad_action) {
  return Validator(std::nullopt, std::nullopt).CheckAll(actions, bad_action);
}

absl::Status ValidatePausedActions(const Actions& actions, uint8_t table, size_t* bad_action) {
  if (table > kMaxTable) return Invalid("the last table is ", kMaxTable);
  return Validator(std::nullopt, table).CheckAll(actions, bad_action);
}

absl::Status ValidateCtState(uint32_t state) {
  constexpr uint32_t kOfValidPacket =
      kCtNew | kCtEstablished | kCtRelated | kCtReply | kCtSourceNat | kCtDestinationNat;
  if (const uint32_t unknown = state & ~(kOfValidPacket | kCtInvalid | kCtTracked); unknown != 0)
    return Invalid("ct_state has no flag 0x", absl::Hex(unknown));
  if ((state & kCtInvalid) != 0 && (state & kOfValidPacket) != 0)
    return Invalid("an inv packet has no other flag but trk");
  if ((state & kCtNew) != 0 && (state & (kCtEstablished | kCtReply)) != 0)
    return Invalid("no packet is both new and ", (state & kCtEstablished) != 0 ? "est" : "rpl");
  return absl::OkStatus();
}

}  // namespace flowtier
