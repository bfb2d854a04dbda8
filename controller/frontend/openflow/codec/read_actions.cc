#include "controller/frontend/openflow/codec/action_types.h"
#include "controller/frontend/openflow/codec/actions.h"
#include "controller/frontend/openflow/codec/fields.h"
#include "datapath/base/status_macros.h"
#include "datapath/model/rule.h"

namespace flowtier::openflow {
namespace {

using Spelling = action::SetField::Spelling;
using Decoded = absl::StatusOr<Action>;

struct Unsupported {
  uint16_t number;
  const char* name;
};
constexpr Unsupported kUnsupported13[] = {
    {11, "copy_ttl_out"}, {12, "copy_ttl_in"},  {13, "set_mpls_label"}, {14, "set_mpls_tc"},
    {15, "set_mpls_ttl"}, {16, "dec_mpls_ttl"}, {19, "push_mpls"},      {20, "pop_mpls"},
    {26, "push_pbb"},     {27, "pop_pbb"}};
constexpr Unsupported kUnsupportedNx[] = {{10, "multipath"},
                                          {17, "exit"},
                                          {19, "fin_timeout"},
                                          {23, "push_mpls"},
                                          {24, "pop_mpls"},
                                          {25, "set_mpls_ttl"},
                                          {26, "dec_mpls_ttl"},
                                          {30, "set_mpls_label"},
                                          {31, "set_mpls_tc"},
                                          {36, "nat outside ct"},
                                          {38, "sample with a sampling_port"},
                                          {39, "output with max_len"},
                                          {41, "sample with a direction"},
                                          {44, "resubmit with ct"},
                                          {46, "encap"},
                                          {47, "decap"},
                                          {48, "dec_nsh_ttl"},
                                          {50, "delete_field"}};

absl::Status NoSuchAction(const ErrorCode& code, absl::Span<const Unsupported> known,
                          uint16_t number) {
  const auto* found = std::ranges::find(known, number, &Unsupported::number);
  return Refuse(code, "the action ",
                found != known.end() ? found->name : absl::StrCat("of type ", number),
                " is not supported");
}

// A run of bits as one number, with the offset above the width less one.
absl::StatusOr<Slice> SliceOf(const FieldHeader& header, uint16_t run) {
  return header.SliceOf(run >> 6, (run & 0x3f) + 1);
}

Decoded OutputAction(std::optional<PortNumber> port, uint16_t max_length) {
  if (port == kControllerPort) return action::Controller{.max_length = max_length};
  if (port == kTablePort) return action::Resubmit{.table = 0};
  if (port && (port <= kMaxPortNumber || (port >= kInPortNumber && port != kNoPort)))
    return OutputTo(*port);
  return Refuse(kBadOutPort, "an output's port is out of range");
}

Decoded ReadFieldAction(const FieldAction& kind, Reader& in) {
  const FieldInfo& field = Describe(kind.field);
  const FieldValue raw = in.Number(kind.bytes);
  const FieldValue largest = field.id == Field::kVlanVid ? 0xfff : field.AllOnes();
  if ((raw & ~(largest << kind.shift)) != 0)
    return Refuse(kBadArgument, field.name, " is out of range");
  // These two add a tag if there is none.
  if (field.id == Field::kVlanVid || field.id == Field::kVlanPcp) {
    return action::SetField{{Field::kVlanTci, raw << field.shift | FT_VLAN_PRESENT,
                             largest << field.shift | FT_VLAN_PRESENT},
                            false,
                            Spelling::kOwnAction};
  }
  return action::SetField{{field.id, raw >> kind.shift, largest}, true, Spelling::kOwnAction};
}

[[gnu::flatten]] Decoded ReadSetField(Reader& in, Spelling spelling) {
  const FieldHeader header = FieldHeader::Read(in);
  ASSIGN_OR_RETURN(const FieldBits bits, ReadBits(header, in, kBadSetField));
  if (!Describe(bits.field).writable)
    return Refuse(kBadSetArgument, Describe(bits.field).name, " is read-only");
  // The model's tun_metadata0 is shorter, so only this tells that some of it was meant.
  const bool is_part = header.has_mask && bits.field == Field::kTunMetadata0;
  return action::SetField{bits, false, is_part ? Spelling::kLoad : spelling};
}

[[gnu::flatten]] Decoded ReadLoad(Reader& in) {
  const uint16_t run = in.U16();
  const FieldHeader header = FieldHeader::Read(in);
  ASSIGN_OR_RETURN(const Slice to, SliceOf(header, run));
  const FieldValue value = FieldValue{in.U64()} << (run >> 6) >> header.Shift();
  if ((value & ~to.Mask()) != 0) return Refuse(kBadArgument, "a loaded value is out of range");
  return action::SetField{{to.field, value, to.Mask()}, false, Spelling::kLoad};
}

Decoded ReadMove(Reader& in, size_t padding) {
  const uint16_t width = in.U16();
  const uint16_t from_offset = in.U16();
  const uint16_t to_offset = in.U16();
  in.Skip(padding);
  ASSIGN_OR_RETURN(const Slice from, FieldHeader::Read(in).SliceOf(from_offset, width));
  ASSIGN_OR_RETURN(const Slice to, FieldHeader::Read(in).SliceOf(to_offset, width));
  return action::Move{from, to};
}

template <typename OnStack>
Decoded ReadStackAction(Reader& in) {
  const uint16_t offset = in.U16();
  const FieldHeader header = FieldHeader::Read(in);
  ASSIGN_OR_RETURN(const Slice slice, header.SliceOf(offset, in.U16()));
  return OnStack{slice};
}

Decoded ReadOutputField(Reader& in, bool header_comes_last) {
  const uint16_t run = in.U16();
  if (header_comes_last) in.Skip(2);
  ASSIGN_OR_RETURN(const Slice from, SliceOf(FieldHeader::Read(in), run));
  return action::OutputField{from};
}

Action ReadResubmit(Reader& in, bool has_table) {
  action::Resubmit resubmit;
  if (const PortNumber port{in.U16()}; port != kInPortNumber) resubmit.in_port = port;
  if (const uint8_t table = in.U8(); has_table && table != kAllTables) resubmit.table = table;
  return resubmit;
}

absl::StatusOr<action::PacketInReason> ReadReason(Reader& in) {
  const uint8_t reason = in.U8();
  if (reason < std::size(kPacketInReasons)) return kPacketInReasons[reason];
  return Refuse(kBadArgument, "reason ", reason, " is not supported");
}

Decoded ReadController(Reader& in) {
  action::Controller controller;
  controller.max_length = in.U16();
  controller.id = in.U16();
  ASSIGN_OR_RETURN(controller.reason, ReadReason(in));
  return controller;
}

Decoded ReadController2(Reader& in) {
  using enum ControllerProperty;
  action::Controller controller;
  for (in.Skip(6); !in.Done();) {
    auto [number, value] = in.NextTlv();
    const auto type = static_cast<ControllerProperty>(number);
    if (type == kMaxLength) controller.max_length = value.U16();
    if (type == kId) controller.id = value.U16();
    if (type == kUserdata) controller.userdata = std::string(value.Rest());
    if (type == kPause) controller.pause = true;
    if (type == kMeter) controller.meter = value.U32();
    if (type == kReason) {
      ASSIGN_OR_RETURN(controller.reason, ReadReason(value));
    }
    if (type > kMeter || value.Overran())
      return Refuse(kBadProperty, "a controller action has a bad property");
  }
  return controller;
}

Decoded ReadDecTtlFor(Reader& in) {
  const uint16_t controllers = in.U16();
  in.Skip(4);
  if (controllers == 0 || (controllers == 1 && in.U16() == 0)) return action::DecTtl{};
  return Refuse(kBadArgument, "dec_ttl for other controllers than 0 is not supported");
}

Decoded ReadBundle(Reader& in, bool loads) {
  if (in.U16() != 0) return Refuse(kBadArgument, "a bundle's algorithm must be active_backup");
  action::Bundle bundle;
  bundle.hash_fields = in.U16();
  bundle.hash_basis = in.U16();
  if (!FieldHeader::Read(in).Is(OxmId::kNxm0, 0))
    return Refuse(kBadArgument, "a bundle's members must be ports");
  const uint16_t members = in.U16();
  const uint16_t run = in.U16();
  const FieldHeader to = FieldHeader::Read(in);
  if (loads) {
    ASSIGN_OR_RETURN(bundle.to, SliceOf(to, run));
  }
  in.Skip(4);
  for (int i = 0; i < members && !in.Overran(); ++i) bundle.members.push_back(PortNumber{in.U16()});
  return bundle;
}

absl::StatusOr<Slice> ReadLearnSlice(Reader& in, size_t width) {
  const FieldHeader header = FieldHeader::Read(in);
  return header.SliceOf(in.U16(), width);
}

absl::StatusOr<action::Learn::Part> ReadLearnPart(Reader& in, uint16_t header) {
  using Kind = action::Learn::Part::Kind;
  const size_t width = header & kLearnWidth;
  action::Learn::Part part = {static_cast<Kind>((header >> kLearnKindShift & 3) + 1)};
  if (part.kind > Kind::kOutput) return Refuse(kBadArgument, "a part of learn is of no known kind");
  if ((header & kLearnImmediate) != 0) {
    part.value = in.Number((width + 15) / 16 * 2);
  } else {
    ASSIGN_OR_RETURN(part.from, ReadLearnSlice(in, width));
  }
  if (part.kind == Kind::kOutput) return part;
  ASSIGN_OR_RETURN(part.to, ReadLearnSlice(in, width));
  if (part.to.field == Field::kIpDscp && part.to.width != width) part.value >>= 2;
  return part;
}

Decoded ReadLearn(Reader& in, bool has_limit) {
  action::Learn learn;
  learn.idle_timeout = in.U16();
  learn.hard_timeout = in.U16();
  learn.priority = in.U16();
  learn.cookie = in.U64();
  const uint16_t flags = in.U16();
  learn.delete_learned = (flags & kDeleteLearned) != 0;
  learn.table = in.U8();
  in.Skip(1);
  if (in.U32() != 0 || (flags & ~(kDeleteLearned | kWriteResult)) != 0)
    return Refuse(kBadArgument, "learn with fin timeouts or send_flow_rem is not supported");
  if (has_limit) {
    learn.limit = in.U32();
    const uint16_t offset = in.U16();
    in.Skip(2);
    if ((flags & kWriteResult) != 0) {
      ASSIGN_OR_RETURN(learn.result, FieldHeader::Read(in).SliceOf(offset, 1));
    }
  }
  for (uint16_t header = 0; in.Left() >= 2 && (header = in.U16()) != 0;) {
    ASSIGN_OR_RETURN(learn.parts.emplace_back(), ReadLearnPart(in, header));
  }
  return learn;
}

absl::StatusOr<action::Nat> ReadNat(Reader& in) {
  using Side = action::Nat::Side;
  in.Skip(2);
  const uint16_t flags = in.U16();
  const uint16_t ranges = in.U16();
  const auto read = [&](NatRange range, size_t bytes, FieldValue otherwise) {
    return (ranges & range) != 0 ? in.Number(bytes) : otherwise;
  };
  action::Nat nat = {.side = static_cast<Side>(flags & (kNatSource | kNatDestination)),
                     .random = (flags & kNatRandom) != 0,
                     .persistent = (flags & kNatPersistent) != 0,
                     .hash = (flags & kNatHash) != 0};
  nat.first_address = read(kFirstIpv4, 4, 0);
  nat.last_address = read(kLastIpv4, 4, nat.first_address);
  nat.first_address = read(kFirstIpv6, 16, nat.first_address);
  nat.last_address = read(kLastIpv6, 16, std::max(nat.first_address, nat.last_address));
  nat.ipv6 = (ranges & (kFirstIpv6 | kLastIpv6)) != 0 && nat.last_address != 0;
  nat.first_port = static_cast<uint16_t>(read(kFirstPort, 2, 0));
  nat.last_port = static_cast<uint16_t>(read(kLastPort, 2, nat.first_port));
  if (nat.side > Side::kDestination || in.Overran())
    return Refuse(kBadArgument, "a nat action is malformed");
  return nat;
}

Decoded ReadCheckLength(Reader& in) {
  const uint16_t length = in.U16();
  const uint16_t offset = in.U16();
  ASSIGN_OR_RETURN(const Slice result, FieldHeader::Read(in).SliceOf(offset, 1));
  return action::CheckLength{length, result};
}

Action ReadConjunction(Reader& in) {
  const uint8_t clause = in.U8() + 1;
  const uint8_t clauses = in.U8();
  return action::Conjunction{in.U32(), clause, clauses};
}

Action SetTunnelId(uint64_t id) {
  return action::SetField{{Field::kTunId, id, UINT64_MAX}, false, Spelling::kOwnAction};
}

// With an empty mask it does nothing, and is left out.
void ReadWriteMetadata(Reader& in, Actions& actions) {
  const uint64_t value = in.U64();
  if (const uint64_t mask = in.U64(); mask != 0)
    actions.emplace_back(
        action::SetField{{Field::kMetadata, value & mask, mask}, false, Spelling::kOwnAction});
}

class ActionReader {
 public:
  explicit ActionReader(Version version) : version_(version) {}

  // Any `nat` gets the one among them.
  absl::StatusOr<Actions> ReadList(absl::string_view bytes, Boxed<action::Nat>* nat = nullptr) {
    if (++depth_ > kMaxNesting + 1)
      return Refuse(kBadArgument, "actions are nested more than ", kMaxNesting, " deep");
    Actions actions;
    size_t count = 0;
    for (Reader list(bytes); !list.Done() && !list.Overran(); list.NextTlv()) ++count;
    actions.reserve(count);
    for (Reader list(bytes); !list.Done();) {
      auto [type, in] = list.NextTlv();
      if (list.Overran() || (in.Left() + 4) % 8 != 0)
        return Refuse(kBadActionLength, "an action has a bad length");
      const absl::Status status = Read(type, in, actions, nat);
      if (in.Overran()) return Refuse(kBadActionLength, "an action is cut short");
      RETURN_IF_ERROR(status);
    }
    --depth_;
    return actions;
  }

 private:
  static absl::Status Add(Decoded decoded, Actions& actions) {
    RETURN_IF_ERROR(decoded.status());
    actions.push_back(*std::move(decoded));
    return absl::OkStatus();
  }

  absl::Status Read(uint16_t type, Reader& in, Actions& actions, Boxed<action::Nat>* nat) {
    for (const FieldAction& kind : kFieldActions) {
      if (type != 0 && type == (version_ == Version::k10 ? kind.in_10 : kind.in_13))
        return Add(ReadFieldAction(kind, in), actions);
    }
    if (type != kExperimenter)
      return version_ == Version::k10 ? Read10(type, in, actions) : Add(Read13(type, in), actions);
    const uint32_t experimenter = in.U32();
    const auto subtype = static_cast<NxAction>(in.U16());
    if (experimenter == kOnf && subtype == static_cast<NxAction>(kOnfCopyField)) {
      in.Skip(2);
      return Add(ReadMove(in, 2), actions);
    }
    if (experimenter != kNicira)
      return Refuse(kBadActionExperimenter, "an action's experimenter is not supported");
    if (subtype == NxAction::kWriteMetadata) {
      in.Skip(6);
      ReadWriteMetadata(in, actions);
    } else if (subtype == NxAction::kNat && nat != nullptr && !*nat) {
      ASSIGN_OR_RETURN(const action::Nat binding, ReadNat(in));
      *nat = Boxed(binding);
    } else {
      return Add(ReadNx(subtype, in), actions);
    }
    return absl::OkStatus();
  }

  static absl::Status Read10(uint16_t type, Reader& in, Actions& actions) {
    if (type == static_cast<uint16_t>(Action10::kStripVlan)) return Add(action::PopVlan{}, actions);
    const PortNumber port{in.U16()};
    if (type == kOutputAction) return Add(OutputAction(port, in.U16()), actions);
    if (type != static_cast<uint16_t>(Action10::kEnqueue))
      return NoSuchAction(kBadAction, {}, type);
    in.Skip(6);
    actions.emplace_back(action::SetQueue{in.U32()});
    RETURN_IF_ERROR(Add(OutputAction(port, UINT16_MAX), actions));
    return Add(action::PopQueue{}, actions);
  }

  static Decoded Read13(uint16_t type, Reader& in) {
    if (type == kOutputAction) {
      const std::optional<PortNumber> port = NarrowPort(in.U32());
      return OutputAction(port, in.U16());
    }
    switch (static_cast<Action13>(type)) {
      case Action13::kPushVlan:
        return action::PushVlan{in.U16()};
      case Action13::kPopVlan:
        return action::PopVlan{};
      case Action13::kSetQueue:
        return action::SetQueue{in.U32()};
      case Action13::kGroup:
        return action::Group{in.U32()};
      case Action13::kDecTtl:
        return action::DecTtl{};
      case Action13::kSetField:
        return ReadSetField(in, Spelling::kSetField);
      case Action13::kCopyField:
        return ReadMove(in, 2);
      case Action13::kMeter:
        return action::Meter{in.U32()};
    }
    return NoSuchAction(kBadAction, kUnsupported13, type);
  }

  Decoded ReadNx(NxAction subtype, Reader& in) {
    using enum NxAction;
    const auto word = [&] { return static_cast<uint32_t>(in.Number(6)); };  // After two of padding.
    switch (subtype) {
      case kResubmit:
      case kResubmitTable:
        return ReadResubmit(in, subtype == kResubmitTable);
      case kSetTunnel:
        return SetTunnelId(word());
      case kSetTunnel64:
        return SetTunnelId(static_cast<uint64_t>(in.Number(14)));
      case kSetQueue:
        return action::SetQueue{word()};
      case kPopQueue:
        return action::PopQueue{};
      case kMove:
        return ReadMove(in, 0);
      case kLoad:
        return ReadLoad(in);
      case kLoad2:
        return ReadSetField(in, Spelling::kLoad);
      case kNote:
        return action::Note{std::string(in.Rest())};
      case kBundle:
      case kBundleLoad:
        return ReadBundle(in, subtype == kBundleLoad);
      case kOutputField:
      case kOutputField2:
        return ReadOutputField(in, subtype == kOutputField2);
      case kLearn:
      case kLearn2:
        return ReadLearn(in, subtype == kLearn2);
      case kDecTtl:
        return action::DecTtl{};
      case kDecTtlFor:
        return ReadDecTtlFor(in);
      case kController:
        return ReadController(in);
      case kController2:
        return ReadController2(in);
      case kPush:
        return ReadStackAction<action::Push>(in);
      case kPop:
        return ReadStackAction<action::Pop>(in);
      case kConjunction:
        return ReadConjunction(in);
      case kCt:
        return ReadCt(in);
      case kGroup:
        return action::Group{word()};
      case kClone: {
        in.Skip(6);
        ASSIGN_OR_RETURN(Actions actions, ReadList(in.Rest()));
        return action::Clone{std::move(actions)};
      }
      case kCtClear:
        return action::CtClear{};
      case kSample:
        return action::Sample{in.U16(), in.U32(), in.U32(), in.U32()};
      case kCheckLength:
        return ReadCheckLength(in);
      case kWriteMetadata:
      case kNat:
        break;
    }
    return NoSuchAction(kBadActionExperimenterType, kUnsupportedNx, static_cast<uint16_t>(subtype));
  }

  Decoded ReadCt(Reader& in) {
    const uint16_t flags = in.U16();
    action::Ct ct = {.commit = (flags & kCtCommit) != 0, .force = (flags & kCtForce) != 0};
    const FieldHeader zone = FieldHeader::Read(in);
    if (zone.Is(OxmId::kNxm0, 0) && zone.length == 0) {
      ct.zone = in.U16();
    } else {
      ASSIGN_OR_RETURN(ct.zone_field, SliceOf(zone, in.U16()));
    }
    if (const uint8_t table = in.U8(); table != kAllTables) ct.table = table;
    in.Skip(3);
    if (in.U16() != 0) return Refuse(kBadArgument, "ct with alg is not supported");
    ASSIGN_OR_RETURN(ct.exec, ReadList(in.Rest(), &ct.nat));
    return ct;
  }

  const Version version_;
  int depth_ = 0;
};

}  // namespace

absl::StatusOr<Actions> ReadActions(absl::string_view bytes, Version version) {
  return ActionReader(version).ReadList(bytes);
}

// They run in a fixed order, whichever they come in.
absl::StatusOr<Actions> ReadInstructions(absl::string_view bytes, Version version) {
  using enum Instruction;
  if (version == Version::k10) return ReadActions(bytes, version);
  std::array<std::optional<Reader>, static_cast<size_t>(kMeter) + 1> all;
  for (Reader list(bytes); !list.Done();) {
    const auto [type, in] = list.NextTlv();
    const size_t least = type == static_cast<uint16_t>(kWriteMetadata) ? 20 : 4;
    if (list.Overran() || in.Left() < least)
      return Refuse(kBadInstructionLength, "an instruction is cut short");
    if (type == 0 || type >= all.size())
      return Refuse(kUnknownInstruction, "instruction ", type, " is not supported");
    if (std::exchange(all[type], in))
      return Refuse(kDuplicateInstruction, "instruction ", type, " is given twice");
  }
  const auto find = [&](Instruction type, size_t padding = 0) -> std::optional<Reader>& {
    std::optional<Reader>& in = all[static_cast<size_t>(type)];
    if (in) in->Skip(padding);
    return in;
  };
  Actions actions;
  if (auto& in = find(kApplyActions, 4)) {
    ASSIGN_OR_RETURN(actions, ReadActions(in->Rest(), version));
  }
  if (auto& in = find(kMeter)) actions.insert(actions.begin(), action::Meter{in->U32()});
  if (find(kClearActions)) actions.emplace_back(action::ClearActions{});
  if (auto& in = find(kWriteActions, 4)) {
    ASSIGN_OR_RETURN(Actions set, ReadActions(in->Rest(), version));
    actions.emplace_back(action::WriteActions{std::move(set)});
  }
  if (auto& in = find(kWriteMetadata, 4)) ReadWriteMetadata(*in, actions);
  if (auto& in = find(kGotoTable)) actions.emplace_back(action::GotoTable{in->U8()});
  return actions;
}

}  // namespace flowtier::openflow
