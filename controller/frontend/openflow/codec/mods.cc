#include "controller/frontend/openflow/codec/mods.h"

#include "controller/frontend/openflow/codec/actions.h"
#include "controller/frontend/openflow/codec/match.h"
#include "controller/frontend/openflow/codec/resources.h"
#include "datapath/base/status_macros.h"

namespace flowtier::openflow {
namespace {

// A flow mod in any of its forms.
struct FlowMod {
  enum class Command : uint8_t { kAdd, kModify, kModifyStrict, kDelete, kDeleteStrict };

  uint16_t command;
  uint32_t buffer;
  uint16_t flags;
  Selector selector;
  RuleSpec rule;
  bool is_legacy = false;  // Its cookie is the new one, also if it modifies.
};

void ReadTimesAndPriority(Reader& in, FlowMod& mod) {
  mod.rule.idle_timeout = in.U16();
  mod.rule.hard_timeout = in.U16();
  mod.rule.priority = in.U16();
  mod.buffer = in.U32();
}

absl::Status ReadLegacyFlowMod(Reader& in, bool nicira, bool has_table, FlowMod& mod) {
  const std::optional<Match10> match = nicira ? std::nullopt : std::optional(ReadMatch10(in));
  mod.is_legacy = true;
  mod.rule.cookie = in.U64();
  mod.command = in.U16();
  ReadTimesAndPriority(in, mod);
  mod.selector.SetOutputs(PortNumber{in.U16()}, kAnyGroup);
  mod.flags = in.U16();
  if (mod.flags > (kSendFlowRemoved | kCheckOverlap))
    return Refuse(kBadFlowFlags, "a flow mod has an unknown flag");
  if (has_table) mod.selector.SetTable(std::exchange(mod.command, mod.command & 0xff) >> 8);
  if (mod.command == static_cast<uint16_t>(FlowMod::Command::kAdd)) mod.flags |= kResetCounts;
  if (match) {
    mod.selector.filter.match = match->match;
    if (match->is_exact) mod.rule.priority = UINT16_MAX;
    return absl::OkStatus();
  }
  const uint16_t length = in.U16();
  in.Skip(6);
  return mod.selector.SetMatch(ReadEntries(in.Padded(length)));
}

absl::Status ReadFlowMod13(Reader& in, Version version, FlowMod& mod) {
  RuleFilter& filter = mod.selector.filter;
  mod.rule.cookie = in.U64();
  filter.cookie_mask = in.U64();
  filter.cookie = mod.rule.cookie & filter.cookie_mask;
  mod.selector.SetTable(in.U8());
  mod.command = in.U8();
  ReadTimesAndPriority(in, mod);
  const std::optional<PortNumber> out_port = NarrowPort(in.U32());
  mod.selector.SetOutputs(out_port, in.U32());
  mod.flags = in.U16();
  if (const uint16_t importance = in.U16(); version >= Version::k14)
    mod.rule.importance = importance;
  if (mod.flags > kAllFlowFlags) return Refuse(kBadFlowFlags, "a flow mod has an unknown flag");
  if (!filter.table && mod.command < static_cast<uint16_t>(FlowMod::Command::kModify))
    return Refuse(kBadTable, "a new rule needs one table");
  return mod.selector.SetMatch(ReadOxmMatch(in));
}

absl::StatusOr<Mod> ReadFlowMod(const Message& message, bool has_table) {
  using enum FlowMod::Command;
  Reader in(message.body);
  FlowMod mod;
  const bool nicira = message.type == Type::kNxFlowMod;
  const absl::Status status = nicira || message.version == Version::k10
                                  ? ReadLegacyFlowMod(in, nicira, has_table, mod)
                                  : ReadFlowMod13(in, message.version, mod);
  if (in.Overran()) return Refuse(kBadLength, "a flow mod is cut short");
  RETURN_IF_ERROR(status);
  if (mod.command > static_cast<uint16_t>(kDeleteStrict))
    return Refuse(kBadFlowCommand, "a flow mod has an unknown command");
  const auto command = static_cast<FlowMod::Command>(mod.command);
  RuleFilter& filter = mod.selector.filter;
  RuleSpec& rule = mod.rule;
  filter.strict = command == kModifyStrict || command == kDeleteStrict;
  if (filter.strict) filter.priority = rule.priority;
  if (command >= kDelete) return Boxed(DeleteFlows{std::move(mod.selector)});

  if (mod.buffer != kNoBuffer) return Refuse(kUnknownBuffer, "the switch buffers no packets");
  rule.table = filter.table.value_or(0);
  rule.match = filter.match;
  rule.openflow_flags = mod.flags;
  ASSIGN_OR_RETURN(rule.actions, ReadInstructions(in.Rest(), message.version));
  RETURN_IF_ERROR(CheckActions(rule.actions, rule.match, rule.table));
  if (command == kAdd) return AddFlow{std::make_shared<Rule>(std::move(rule))};
  const bool sets_cookie = mod.is_legacy && rule.cookie != UINT64_MAX;
  const bool may_add = sets_cookie && filter.cookie_mask == 0;
  return Boxed(ModifyFlows{{std::move(filter)}, std::move(rule), sets_cookie, may_add});
}

absl::StatusOr<Mod> ReadPacketOut(const Message& message) {
  Reader in(message.body);
  PacketOut packet = {.in_port = kNoPort};
  const uint32_t buffer = in.U32();
  if (message.version < Version::k15) {
    const auto port = message.version == Version::k10 ? PortNumber{in.U16()} : NarrowPort(in.U32());
    if (!port) return Refuse(kBadPort, "a packet-out's port is out of range");
    packet.in_port = *port;
  }
  const uint16_t length = in.U16();
  in.Skip(message.version == Version::k10 ? 0 : message.version == Version::k15 ? 2 : 6);
  if (message.version == Version::k15) {
    ASSIGN_OR_RETURN(const MatchEntries entries, ReadOxmMatch(in));
    TakePipelineFields(entries.terms, packet);
  }
  const absl::string_view actions = in.Bytes(length);
  if (in.Overran()) return Refuse(kBadLength, "a packet-out is cut short");
  if (buffer != kNoBuffer) return Refuse(kUnknownBuffer, "the switch buffers no packets");
  if (packet.in_port > kMaxPortNumber && packet.in_port < kControllerPort)
    return Refuse(kBadPort, "a packet cannot come in by a reserved port");
  ASSIGN_OR_RETURN(packet.actions, ReadActions(actions, message.version));
  packet.frame = std::string(in.Rest());
  return Boxed(std::move(packet));
}

}  // namespace

void Selector::SetTable(uint8_t table) {
  if (table != kAllTables) filter.table = table;
}

void Selector::SetOutputs(std::optional<PortNumber> port, uint32_t group) {
  // No rule sends to a port that is out of range.
  if (port != kNoPort) out_port = port.value_or(kNoPort);
  if (group != kAnyGroup) out_group = group;
}

absl::Status Selector::SetMatch(const absl::StatusOr<MatchEntries>& entries) {
  RETURN_IF_ERROR(entries.status());
  ASSIGN_OR_RETURN(filter.match, entries->ToMatch());
  if (entries->cookie_mask == 0) return absl::OkStatus();
  filter.cookie = entries->cookie;
  filter.cookie_mask = entries->cookie_mask;
  return absl::OkStatus();
}

bool Selector::Keeps(const RuleSpec& rule) const {
  bool has_port = !out_port;
  bool has_group = !out_group;
  if (out_port) {
    const Action wanted = OutputTo(*out_port);
    const auto look_for = [&]<typename Kind>(const Kind& output) {
      ForEachAction<Kind>(rule.actions, [&](const Kind& step) {
        has_port |= step == output || *out_port == kControllerPort;
      });
    };
    std::visit(look_for, wanted);
  }
  if (out_group)
    ForEachAction<action::Group>(rule.actions,
                                 [&](action::Group group) { has_group |= group.id == out_group; });
  return has_port && has_group;
}

bool IsMod(Type type) {
  using enum Type;
  return type == kFlowMod || type == kNxFlowMod || type == kGroupMod || type == kNxGroupMod ||
         type == kMeterMod || type == kPacketOut;
}

absl::StatusOr<Mod> ReadMod(const Message& message, bool has_table) {
  if (message.type == Type::kPacketOut) return ReadPacketOut(message);
  if (message.type == Type::kMeterMod) return ReadMeterMod(message);
  if (message.type == Type::kGroupMod || message.type == Type::kNxGroupMod)
    return ReadGroupMod(message);
  return ReadFlowMod(message, has_table);
}

absl::StatusOr<Selector> ReadSelector(Reader& in, Version version, bool nicira) {
  Selector selector;
  RuleFilter& filter = selector.filter;
  absl::Status status;
  if (nicira) {
    selector.SetOutputs(PortNumber{in.U16()}, kAnyGroup);
    const uint16_t length = in.U16();
    selector.SetTable(in.U8());
    in.Skip(3);
    status = selector.SetMatch(ReadEntries(in.Padded(length)));
  } else if (version == Version::k10) {
    filter.match = ReadMatch10(in).match;
    selector.SetTable(in.U8());
    in.Skip(1);
    selector.SetOutputs(PortNumber{in.U16()}, kAnyGroup);
  } else {
    selector.SetTable(in.U8());
    in.Skip(3);
    const std::optional<PortNumber> port = NarrowPort(in.U32());
    selector.SetOutputs(port, in.U32());
    in.Skip(4);
    filter.cookie = in.U64();
    filter.cookie_mask = in.U64();
    status = selector.SetMatch(ReadOxmMatch(in));
  }
  if (in.Overran()) return Refuse(kBadLength, "a request for statistics is cut short");
  RETURN_IF_ERROR(status);
  return selector;
}

absl::Status CheckActions(const Actions& actions, const Match& match, uint8_t table) {
  const absl::Status status = ValidateActions(actions, match, table);
  if (status.ok()) return status;
  // They suit some packets, then, but not all that match.
  return WithCode(status,
                  ValidatePausedActions(actions, table).ok() ? kMatchInconsistent : kBadArgument);
}

void TakePipelineFields(absl::Span<const FieldBits> terms, PacketOut& packet) {
  for (const auto& [id, value, mask] : terms) {
    if (id == Field::kInPort) packet.in_port = PortNumber{static_cast<uint16_t>(value)};
    if (Describe(id).IsMetadata() && id != Field::kConjId) Describe(id).Set(packet.metadata, value);
  }
}

}  // namespace flowtier::openflow
