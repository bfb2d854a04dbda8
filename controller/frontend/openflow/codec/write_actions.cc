#include <netinet/in.h>
#include <linux/if_ether.h>

#include "controller/frontend/openflow/codec/action_types.h"
#include "controller/frontend/openflow/codec/actions.h"
#include "controller/frontend/openflow/codec/fields.h"

namespace flowtier::openflow {
namespace {

bool WritesMetadata(const Action& step) {
  const auto* set = std::get_if<action::SetField>(&step);
  return set != nullptr && set->bits.field == Field::kMetadata &&
         set->spelling == action::SetField::Spelling::kOwnAction;
}

// The port that an action sends to, if that is all that it says.
std::optional<PortNumber> PortOf(const Action& step) {
  if (const auto* output = std::get_if<action::Output>(&step)) return output->port;
  for (uint16_t raw = Raw(kInPortNumber); raw < Raw(kControllerPort); ++raw) {
    if (OutputTo(PortNumber{raw}) == step) return PortNumber{raw};
  }
  return std::nullopt;
}

class ActionWriter {
 public:
  ActionWriter(Writer& out, Version version, const Match& match)
      : out_(out), version_(version), match_(match), tagged_(match.Implies(Prerequisite::kVlan)) {}

  void WriteList(absl::Span<const Action> actions) {
    while (!actions.empty()) {
      const size_t taken = WriteEnqueue(actions);
      if (taken == 0) std::visit(*this, actions.front());
      actions.remove_prefix(std::max<size_t>(taken, 1));
    }
  }

  void operator()(action::Output output) { Output(output.port); }
  void operator()(action::InPort in_port) { Output(*PortOf(in_port)); }
  void operator()(action::Flood flood) { Output(*PortOf(flood)); }
  void operator()(action::All all) { Output(*PortOf(all)); }
  void operator()(action::Normal normal) { Output(*PortOf(normal)); }
  void operator()(action::CtClear /*clear*/) {
    Nx(NxAction::kCtClear, [] {});
  }
  void operator()(action::PopQueue /*pop*/) {
    Nx(NxAction::kPopQueue, [] {});
  }
  void operator()(action::GotoTable go) { (*this)(action::Resubmit{.table = go.table}); }
  void operator()(action::Push push) { OnStack(NxAction::kPush, push.from); }
  void operator()(action::Pop pop) { OnStack(NxAction::kPop, pop.to); }
  void operator()(const action::Note& note) {
    Nx(NxAction::kNote, [&] { out_.Bytes(note.bytes); });
  }
  void operator()(action::Group group) { Numbered(Action13::kGroup, NxAction::kGroup, group.id); }
  void operator()(action::SetQueue queue) {
    Numbered(Action13::kSetQueue, NxAction::kSetQueue, queue.id);
  }

  // OpenFlow has no such actions.
  void operator()(action::Host /*host*/) {}
  void operator()(action::ClearActions /*clear*/) {}
  void operator()(const action::WriteActions& /*write*/) {}

  void operator()(action::Meter meter) {
    if (version_ >= Version::k15) Standard(Action13::kMeter, [&] { out_.U32(meter.id); });
  }

  void operator()(action::DecTtl /*decrement*/) {
    Is10() ? Nx(NxAction::kDecTtl, [] {}) : Standard(Action13::kDecTtl, [] {});
  }

  void operator()(action::PushVlan push) {
    if (!Is10()) Standard(Action13::kPushVlan, [&] { out_.U16(push.tpid); });
    tagged_ = true;
  }

  void operator()(action::PopVlan /*pop*/) {
    Is10() ? Standard(Action10::kStripVlan, [] {}) : Standard(Action13::kPopVlan, [] {});
    tagged_ = false;
  }

  void operator()(action::Resubmit resubmit) {
    Nx(resubmit.table ? NxAction::kResubmitTable : NxAction::kResubmit, [&] {
      out_.U16(Raw(resubmit.in_port.value_or(kInPortNumber))).U8(resubmit.table.value_or(0));
    });
  }

  void operator()(const action::Controller& controller) {
    using enum ControllerProperty;
    if (controller == action::Controller{.max_length = controller.max_length})
      return Output(kControllerPort, controller.max_length);
    const auto property = [&](ControllerProperty type, auto write) {
      out_.Property(static_cast<uint16_t>(type), write);
    };
    Nx(NxAction::kController2, [&] {
      out_.Zeros(6);
      property(kMaxLength, [&] { out_.U16(controller.max_length); });
      property(kId, [&] { out_.U16(controller.id); });
      property(kReason, [&] { out_.U8(NumberOf(controller.reason)); });
      if (!controller.userdata.empty())
        property(kUserdata, [&] { out_.Bytes(controller.userdata); });
      if (controller.pause) property(kPause, [] {});
      if (controller.meter != 0) property(kMeter, [&] { out_.U32(controller.meter); });
    });
  }

  void operator()(const action::SetField& set) {
    using Spelling = action::SetField::Spelling;
    const FieldBits bits = {WithProtocol(set.bits.field), set.bits.value, set.bits.mask};
    const bool is_whole = bits.mask == Describe(bits.field).AllOnes();
    if (set.spelling == Spelling::kOwnAction && WriteOwnAction(bits)) return;
    const bool has_no_header = bits.field == Field::kTpSrc || bits.field == Field::kTpDst;
    if (has_no_header || (Is10() && set.spelling != Spelling::kLoad && is_whole)) {
      if (WriteFieldAction(set.bits) || has_no_header) return;
    }
    const bool as_load = set.spelling == Spelling::kLoad;
    if (version_ < Version::k15 && (Is10() || as_load || !is_whole))
      return WriteLoads(bits, as_load);
    // Open vSwitch takes a load for some bits of a wider field, and sets only NXM's in_port.
    const bool is_part =
        as_load && (bits.field == Field::kTunMetadata0 || bits.field == Field::kIpEcn);
    Standard(Action13::kSetField, [&] {
      WriteBits(out_, bits, bits.field == Field::kInPort ? Version::k10 : version_, is_part);
    });
  }

  void operator()(action::Move move) {
    const Placed from = Place(move.from);
    const Placed to = Place(move.to);
    const bool agree = from.width == to.width;
    const auto write = [&] {
      out_.U16(agree ? from.width : move.from.width);
      out_.U16(agree ? from.offset : move.from.offset + from.header.Shift());
      out_.U16(agree ? to.offset : move.to.offset + to.header.Shift());
      if (version_ >= Version::k15) out_.Zeros(2);
      from.header.Write(out_);
      to.header.Write(out_);
    };
    version_ >= Version::k15 ? Standard(Action13::kCopyField, write) : Nx(NxAction::kMove, write);
  }

  void operator()(action::OutputField output) {
    Nx(NxAction::kOutputField, [&] {
      WriteRunAndHeader(output.from);
      out_.U16(UINT16_MAX).Zeros(6);
    });
  }

  void operator()(const action::Clone& clone) {
    Nx(NxAction::kClone, [&] {
      out_.Zeros(6);
      ActionWriter(*this).WriteList(clone.actions);
    });
  }

  void operator()(action::Conjunction part) {
    Nx(NxAction::kConjunction, [&] { out_.U8(part.clause - 1).U8(part.clauses).U32(part.id); });
  }

  void operator()(action::Sample sample) {
    Nx(NxAction::kSample, [&] {
      out_.U16(sample.probability).U32(sample.export_id);
      out_.U32(sample.observation_domain).U32(sample.observation_point);
    });
  }

  void operator()(action::CheckLength check) {
    Nx(NxAction::kCheckLength, [&] {
      const Placed result = Place(check.result);
      result.header.Write(out_.U16(check.length).U16(result.offset));
      out_.Zeros(6);
    });
  }

  void operator()(const action::Bundle& bundle) {
    Nx(bundle.to ? NxAction::kBundleLoad : NxAction::kBundle, [&] {
      out_.U16(0).U16(bundle.hash_fields).U16(bundle.hash_basis);
      FieldHeader::Of(Field::kInPort, Version::k10).Write(out_);
      out_.U16(bundle.members.size());
      bundle.to ? WriteRunAndHeader(*bundle.to) : void(out_.Zeros(6));
      out_.Zeros(4);
      for (const PortNumber member : bundle.members) out_.U16(Raw(member));
    });
  }

  void operator()(const action::Ct& ct) {
    Nx(NxAction::kCt, [&] {
      out_.U16((ct.commit ? kCtCommit : 0) | (ct.force ? kCtForce : 0));
      if (ct.zone_field) {
        const Placed zone = Place(*ct.zone_field);
        zone.header.Write(out_);
        out_.U16(zone.Run());
      } else {
        out_.U32(0).U16(ct.zone);
      }
      out_.U8(ct.table.value_or(kAllTables)).Zeros(5);
      if (ct.nat) WriteNat(*ct.nat);
      WriteList(ct.exec);
    });
  }

  void operator()(const action::Learn& learn) {
    const bool has_limit = learn.limit != 0 || learn.result;
    Nx(has_limit ? NxAction::kLearn2 : NxAction::kLearn, [&] {
      out_.U16(learn.idle_timeout).U16(learn.hard_timeout).U16(learn.priority).U64(learn.cookie);
      out_.U16((learn.delete_learned ? kDeleteLearned : 0) | (learn.result ? kWriteResult : 0));
      out_.U8(learn.table).Zeros(5);
      if (has_limit)
        out_.U32(learn.limit).U16(learn.result ? Place(*learn.result).offset : 0).Zeros(2);
      if (learn.result) Place(*learn.result).header.Write(out_);
      for (const action::Learn::Part& part : learn.parts) WriteLearnPart(part);
    });
  }

 private:
  // A slice as Nicira's actions have it.
  struct Placed {
    uint16_t Run() const { return offset << 6 | (width - 1); }

    FieldHeader header;
    uint16_t offset;
    uint16_t width;
  };

  bool Is10() const { return version_ == Version::k10; }

  void Standard(auto type, auto write) { out_.Tlv(static_cast<uint16_t>(type), write); }
  void Nx(NxAction subtype, auto write) {
    out_.Tlv(kExperimenter, [&] {
      out_.U32(kNicira).U16(static_cast<uint16_t>(subtype));
      write();
    });
  }

  void Numbered(Action13 type, NxAction in_10, uint32_t id) {
    Is10() ? Nx(in_10, [&] { out_.Zeros(2).U32(id); }) : Standard(type, [&] { out_.U32(id); });
  }

  void Output(PortNumber port, uint16_t max_length = 0) {
    Standard(kOutputAction,
             [&] { (Is10() ? out_.U16(Raw(port)) : out_.U32(WidePort(port))).U16(max_length); });
  }

  // Returns how many actions it has stood for.
  size_t WriteEnqueue(absl::Span<const Action> actions) {
    const auto* queue = std::get_if<action::SetQueue>(&actions.front());
    if (!Is10() || queue == nullptr || actions.size() < 3 ||
        !std::holds_alternative<action::PopQueue>(actions[2]))
      return 0;
    const std::optional<PortNumber> port = PortOf(actions[1]);
    if (!port) return 0;
    Standard(Action10::kEnqueue, [&] { out_.U16(Raw(*port)).Zeros(6).U32(queue->id); });
    return 3;
  }

  // OXM has a field for each protocol's ports.
  Field WithProtocol(Field field) const {
    if (field != Field::kTpSrc && field != Field::kTpDst) return field;
    for (const FieldInfo& other : HeaderFields()) {
      if (other.offset == Describe(field).offset && other.bits == 16 &&
          match_.Implies(other.prerequisite))
        return other.id;
    }
    return field;
  }

  Placed Place(Slice slice) const {
    const FieldHeader header = FieldHeader::Of(WithProtocol(slice.field), Version::k10);
    const auto [offset, width] = header.OffsetAndWidthOf(slice);
    return {header, offset, width};
  }

  void WriteRunAndHeader(Slice slice) {
    const Placed placed = Place(slice);
    placed.header.Write(out_.U16(placed.Run()));
  }

  void OnStack(NxAction subtype, Slice slice) {
    Nx(subtype, [&] {
      const Placed placed = Place(slice);
      placed.header.Write(out_.U16(placed.offset));
      out_.U16(placed.width).Zeros(6);
    });
  }

  // Both return false if there is none for these bits.
  bool WriteOwnAction(const FieldBits& bits) {
    const auto value = static_cast<uint64_t>(bits.value);
    if (bits.field == Field::kMetadata) {
      Nx(NxAction::kWriteMetadata, [&] { out_.Zeros(6).U64(value).Number(bits.mask, 8); });
    } else if (bits.field == Field::kTunId && Is10()) {
      value <= UINT32_MAX ? Nx(NxAction::kSetTunnel, [&] { out_.Number(value, 6); })
                          : Nx(NxAction::kSetTunnel64, [&] { out_.Number(value, 14); });
    } else if (bits.field == Field::kIpTtl) {
      return WriteFieldAction(bits);
    } else if (bits.field == Field::kVlanTci) {
      const FieldInfo& part = Describe((bits.mask & 1) != 0 ? Field::kVlanVid : Field::kVlanPcp);
      if (!tagged_) (*this)(action::PushVlan{ETH_P_8021Q});
      (*this)(
          action::SetField{{part.id, bits.value >> part.shift & part.AllOnes(), part.AllOnes()}});
    } else {
      return false;
    }
    return true;
  }

  bool WriteFieldAction(const FieldBits& bits) {
    const FieldInfo& field = Describe(bits.field);
    for (const FieldAction& kind : kFieldActions) {
      const FieldInfo& other = Describe(kind.field);
      const bool is_port =
          (field.prerequisite == Prerequisite::kTcp || field.prerequisite == Prerequisite::kUdp) &&
          other.offset == field.offset;
      const uint16_t type = Is10() ? kind.in_10 : kind.in_13;
      if (type == 0 || (other.id != field.id && !is_port)) continue;
      const FieldValue value =
          field.id == Field::kVlanVid ? bits.value & 0xfff : bits.value << kind.shift;
      Standard(type, [&] { out_.Number(value, kind.bytes); });
      return true;
    }
    return false;
  }

  // One for each run of up to 64 bits.
  void WriteLoads(FieldBits bits, bool was_load) {
    if (bits.field == Field::kTunMetadata0)
      return Nx(NxAction::kLoad2, [&] { WriteBits(out_, bits, Version::k10, was_load); });
    if (bits.field == Field::kVlanVid) bits.mask &= 0xfff;
    for (uint8_t offset = 0; offset < Describe(bits.field).bits;) {
      Slice run = {bits.field, offset, 0};
      while (run.width < 64 && offset < 128 && (bits.mask >> offset & 1) != 0)
        ++run.width, ++offset;
      if (run.width == 0) {
        ++offset;
        continue;
      }
      Nx(NxAction::kLoad, [&] {
        WriteRunAndHeader(run);
        const Placed placed = Place(run);
        out_.Number((bits.value & run.Mask()) << placed.header.Shift() >> placed.offset, 8);
      });
    }
  }

  void WriteNat(const action::Nat& nat) {
    const bool has_address = nat.first_address != 0;
    const uint16_t addresses =
        (has_address ? kFirstIpv4 : 0) | (nat.last_address != nat.first_address ? kLastIpv4 : 0);
    Nx(NxAction::kNat, [&] {
      out_.Zeros(2).U16(static_cast<uint16_t>(nat.side) | (nat.persistent ? kNatPersistent : 0) |
                        (nat.hash ? kNatHash : 0) | (nat.random ? kNatRandom : 0));
      out_.U16(addresses << (nat.ipv6 ? 2 : 0) | (nat.first_port != 0 ? kFirstPort : 0) |
               (nat.last_port != nat.first_port ? kLastPort : 0));
      if (has_address) out_.Number(nat.first_address, nat.ipv6 ? 16 : 4);
      if (nat.last_address != nat.first_address) out_.Number(nat.last_address, nat.ipv6 ? 16 : 4);
      if (nat.first_port != 0) out_.U16(nat.first_port);
      if (nat.last_port != nat.first_port) out_.U16(nat.last_port);
    });
  }

  void WriteLearnPart(const action::Learn::Part& part) {
    const bool is_output = part.kind == action::Learn::Part::Kind::kOutput;
    const Placed first = Place(is_output ? *part.from : part.to);
    const auto write_slice = [&](Slice slice) {
      const Placed placed = Place(slice);
      placed.header.Write(out_);
      out_.U16(placed.offset);
    };
    out_.U16((part.from ? 0 : kLearnImmediate) |
             (static_cast<int>(part.kind) - 1) << kLearnKindShift | first.width);
    if (part.from) {
      write_slice(*part.from);
    } else {
      out_.Number(part.value << (part.to.offset + first.header.Shift() - first.offset),
                  (first.width + 15) / 16 * 2);
    }
    if (!is_output) write_slice(part.to);
  }

  Writer& out_;
  const Version version_;
  const Match& match_;
  bool tagged_;
};

}  // namespace

void WriteActions(Writer& out, const Actions& actions, Version version, const Match& match) {
  ActionWriter(out, version, match).WriteList(actions);
}

void WriteInstructions(Writer& out, const Actions& actions, Version version, const Match& match) {
  using enum Instruction;
  ActionWriter writer(out, version, match);
  if (version == Version::k10) return writer.WriteList(actions);

  absl::Span<const Action> applied = actions;
  const auto take_last = [&]<typename Kind>(bool suits = true) {
    const Kind* last = suits && !applied.empty() ? std::get_if<Kind>(&applied.back()) : nullptr;
    if (last != nullptr) applied.remove_suffix(1);
    return last;
  };
  const auto* go = take_last.operator()<action::GotoTable>();
  const auto* metadata =
      take_last.operator()<action::SetField>(!applied.empty() && WritesMetadata(applied.back()));
  const auto* write = take_last.operator()<action::WriteActions>();
  const auto* clear = take_last.operator()<action::ClearActions>();
  const auto* meter = version < Version::k15 && !applied.empty()
                          ? std::get_if<action::Meter>(&applied.front())
                          : nullptr;
  if (meter != nullptr) applied.remove_prefix(1);

  const auto instruction = [&](Instruction type, auto write_value) {
    out.Tlv(static_cast<uint16_t>(type), write_value);
  };
  const auto list = [&](Instruction type, absl::Span<const Action> inner) {
    instruction(type, [&] {
      out.Zeros(4);
      writer.WriteList(inner);
    });
  };
  if (meter != nullptr) instruction(kMeter, [&] { out.U32(meter->id); });
  if (!applied.empty()) list(kApplyActions, applied);
  if (clear != nullptr) list(kClearActions, {});
  if (write != nullptr) list(kWriteActions, write->actions);
  if (metadata != nullptr)
    instruction(kWriteMetadata, [&] {
      out.Zeros(4).Number(metadata->bits.value, 8).Number(metadata->bits.mask, 8);
    });
  if (go != nullptr) instruction(kGotoTable, [&] { out.U8(go->table); });
}

}  // namespace flowtier::openflow
