// Prints rules. Where Open vSwitch has a spelling that says exactly the same, it is the one used.

#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "datapath/text/rule_text.h"
#include "datapath/text/slices.h"
#include "datapath/text/stateful.h"
#include "datapath/text/values.h"
#include "datapath/text/vocabulary.h"

namespace flowtier {
namespace {

using text::FormatBits;
using text::kVlanId;
using text::kVlanPriority;
using enum Field;

bool IsWhole(const FieldBits& bits) { return bits.mask == Describe(bits.field).AllOnes(); }

bool IsTagged(const FieldBits& bits) {
  return bits.field == kVlanTci && (bits.value & FT_VLAN_PRESENT) != 0;
}

int Tos(const FieldBits& dscp) { return static_cast<int>(dscp.value) << text::kTosShift; }

// Removes the terms that a protocol's name stands for, and returns that name.
absl::string_view TakeProtocol(std::vector<FieldBits>& terms) {
  for (const text::Protocol& protocol : text::kProtocols) {
    const auto implied = [&](const FieldBits& term) {
      return term == FieldBits{kEthType, protocol.eth_type, 0xffff} ||
             (protocol.ip_proto != 0 && term == FieldBits{kIpProto, protocol.ip_proto, 0xff});
    };
    if (std::ranges::count_if(terms, implied) < (protocol.ip_proto != 0 ? 2 : 1)) continue;
    std::erase_if(terms, implied);
    return protocol.name;
  }
  return "";
}

// In a match the protocol says which port or type is meant, so dumps use one name for them all.
Field CommonName(Field field) {
  switch (field) {
    case kTcpSrc:
    case kUdpSrc:
    case kSctpSrc:
      return kTpSrc;
    case kTcpDst:
    case kUdpDst:
    case kSctpDst:
      return kTpDst;
    case kIcmpv6Type:
      return kIcmpType;
    case kIcmpv6Code:
      return kIcmpCode;
    default:
      return field;
  }
}

std::string FormatTerm(const FieldBits& term) {
  if (IsTagged(term)) {
    std::string id = absl::StrCat("dl_vlan=", kVlanId.Get(term));
    std::string priority = absl::StrCat("dl_vlan_pcp=", kVlanPriority.Get(term));
    if (term.mask == kVlanId.mask()) return id;
    if (term.mask == kVlanPriority.mask()) return priority;
    if (IsWhole(term)) return absl::StrCat(id, ",", priority);
  }
  if (term.field == kIpDscp && IsWhole(term)) return absl::StrCat("nw_tos=", Tos(term));
  return absl::StrCat(Describe(CommonName(term.field)).name, "=", FormatBits(term));
}

std::string DottedHex(absl::string_view bytes) {
  return absl::StrJoin(
      bytes, ".", [](std::string* out, uint8_t byte) { absl::StrAppendFormat(out, "%02x", byte); });
}

std::string FormatPort(PortNumber port) { return text::FormatValue(Describe(kInPort), Raw(port)); }

struct ActionFormatter {
  std::string operator()(action::Output output) const {
    return output.port == kLocalPort ? "LOCAL" : absl::StrCat("output:", Raw(output.port));
  }
  std::string operator()(action::InPort /*action*/) const { return "IN_PORT"; }
  std::string operator()(action::Flood /*action*/) const { return "FLOOD"; }
  std::string operator()(action::All /*action*/) const { return "ALL"; }
  std::string operator()(action::Host /*action*/) const { return "host"; }
  std::string operator()(action::DecTtl /*action*/) const { return "dec_ttl"; }
  std::string operator()(action::PopVlan /*action*/) const { return "pop_vlan"; }
  std::string operator()(action::PushVlan push) const {
    return absl::StrFormat("push_vlan:%#x", push.tpid);
  }
  std::string operator()(action::GotoTable go) const {
    return absl::StrCat("goto_table:", go.table);
  }

  std::string operator()(action::Normal /*action*/) const { return "NORMAL"; }
  std::string operator()(action::CtClear /*action*/) const { return "ct_clear"; }
  std::string operator()(action::Group group) const { return absl::StrCat("group:", group.id); }
  std::string operator()(action::Meter meter) const { return absl::StrCat("meter:", meter.id); }
  std::string operator()(const action::Ct& ct) const { return text::FormatCt(ct); }
  std::string operator()(const action::Learn& learn) const { return text::FormatLearn(learn); }
  std::string operator()(action::OutputField output) const {
    return "output:" + text::FormatSlice(output.from);
  }
  std::string operator()(const action::Clone& clone) const {
    return absl::StrCat("clone(", FormatActions(clone.actions), ")");
  }
  std::string operator()(action::Move move) const {
    return absl::StrCat("move:", text::FormatSlice(move.from), "->", text::FormatSlice(move.to));
  }
  std::string operator()(action::Conjunction part) const {
    return absl::StrCat("conjunction(", part.id, ",", part.clause, "/", part.clauses, ")");
  }

  std::string operator()(action::Push push) const { return "push:" + text::FormatSlice(push.from); }
  std::string operator()(action::Pop pop) const { return "pop:" + text::FormatSlice(pop.to); }
  std::string operator()(const action::Note& note) const { return "note:" + DottedHex(note.bytes); }
  std::string operator()(action::PopQueue /*action*/) const { return "pop_queue"; }
  std::string operator()(action::ClearActions /*action*/) const { return "clear_actions"; }
  std::string operator()(action::SetQueue queue) const {
    return absl::StrCat("set_queue:", queue.id);
  }
  std::string operator()(action::Sample sample) const {
    return absl::StrCat("sample(probability=", sample.probability,
                        ",collector_set_id=", sample.export_id,
                        ",obs_domain_id=", sample.observation_domain,
                        ",obs_point_id=", sample.observation_point, ")");
  }
  std::string operator()(action::CheckLength check) const {
    return absl::StrCat("check_pkt_larger(", check.length, ")->", text::FormatSlice(check.result));
  }
  std::string operator()(const action::WriteActions& write) const {
    return absl::StrCat("write_actions(", FormatActions(write.actions), ")");
  }

  std::string operator()(const action::Bundle& bundle) const {
    const auto member = [](std::string* out, PortNumber port) { *out += FormatPort(port); };
    return absl::StrCat(bundle.to ? "bundle_load(" : "bundle(",
                        text::kHashFields[bundle.hash_fields].name, ",", bundle.hash_basis,
                        ",active_backup,ofport,",
                        bundle.to ? text::FormatSlice(*bundle.to) + "," : "",
                        "members:", absl::StrJoin(bundle.members, ",", member), ")");
  }

  std::string operator()(action::Resubmit resubmit) const {
    const std::string port = resubmit.in_port ? FormatPort(*resubmit.in_port) : "";
    return resubmit.table ? absl::StrCat("resubmit(", port, ",", *resubmit.table, ")")
                          : "resubmit:" + port;
  }

  std::string operator()(const action::Controller& controller) const {
    if (controller == action::Controller{.max_length = controller.max_length}) {
      return absl::StrCat("CONTROLLER:", controller.max_length);
    }
    const action::Controller usual;
    std::vector<std::string> options;
    if (controller.reason != usual.reason) {
      const auto* reason =
          std::ranges::find(text::kReasons, controller.reason, &text::Reason::reason);
      options.push_back(absl::StrCat("reason=", reason->name));
    }
    if (controller.max_length != usual.max_length) {
      options.push_back(absl::StrCat("max_len=", controller.max_length));
    }
    if (controller.id != usual.id) options.push_back(absl::StrCat("id=", controller.id));
    if (!controller.userdata.empty())
      options.push_back("userdata=" + DottedHex(controller.userdata));
    if (controller.pause) options.emplace_back("pause");
    if (controller.meter != 0) options.push_back(absl::StrCat("meter_id=", controller.meter));
    return absl::StrCat("controller(", absl::StrJoin(options, ","), ")");
  }

  std::string operator()(const action::SetField& set) const {
    const FieldBits& bits = set.bits;
    if (!set.if_present && IsTagged(bits)) {
      if (bits.mask == kVlanId.mask()) return absl::StrCat("mod_vlan_vid:", kVlanId.Get(bits));
      if (bits.mask == kVlanPriority.mask()) {
        return absl::StrCat("mod_vlan_pcp:", kVlanPriority.Get(bits));
      }
    }
    if (set.if_present && IsWhole(bits)) {
      if (bits.field == kIpDscp) return absl::StrCat("mod_nw_tos:", Tos(bits));
      for (const text::Modifier& modifier : text::kModifiers) {
        if (modifier.field == bits.field) return absl::StrCat(modifier.name, ":", FormatBits(bits));
      }
    }
    return absl::StrCat(set.if_present ? "set_field_if_present:" : "set_field:", FormatBits(bits),
                        "->", Describe(bits.field).name);
  }
};

}  // namespace

std::string FormatMatch(const Match& match) {
  std::vector<FieldBits> terms = match.Terms();
  std::string out(TakeProtocol(terms));
  for (const FieldBits& term : terms)
    absl::StrAppend(&out, out.empty() ? "" : ",", FormatTerm(term));
  return out;
}

std::string FormatActions(const Actions& actions) {
  if (actions.empty()) return "drop";
  return absl::StrJoin(actions, ",", [](std::string* out, const Action& step) {
    *out += std::visit(ActionFormatter(), step);
  });
}

std::string FormatRule(const RuleSpec& rule, absl::string_view statistics) {
  std::string out;
  if (rule.cookie != 0) absl::StrAppend(&out, "cookie=0x", absl::Hex(rule.cookie), ", ");
  absl::StrAppend(&out, "table=", rule.table, ", ");
  if (!statistics.empty()) absl::StrAppend(&out, statistics, ", ");
  if (rule.idle_timeout != 0) absl::StrAppend(&out, "idle_timeout=", rule.idle_timeout, ", ");
  if (rule.hard_timeout != 0) absl::StrAppend(&out, "hard_timeout=", rule.hard_timeout, ", ");
  if (rule.pin) absl::StrAppend(&out, "pin=", TierName(*rule.pin), ", ");
  const std::string match = FormatMatch(rule.match);
  absl::StrAppend(&out, "priority=", rule.priority, match.empty() ? "" : ",", match,
                  " actions=", FormatActions(rule.actions));
  return out;
}

}  // namespace flowtier
