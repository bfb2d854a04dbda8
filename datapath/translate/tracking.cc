// `ct`: from a packet to its connection, and from the connection's NAT to edits.

#include "absl/strings/str_format.h"
#include "datapath/translate/details.h"
#include "datapath/translate/icmp.h"
#include "datapath/translate/stage_runner.h"
#include "datapath/translate/translator.h"

namespace flowtier {
namespace {

Field SourceOf(const Tuple& tuple) { return tuple.ipv6 ? Field::kIpv6Src : Field::kIpv4Src; }
Field DestinationOf(const Tuple& tuple) { return tuple.ipv6 ? Field::kIpv6Dst : Field::kIpv4Dst; }

ft_nat EncodeNat(const action::Nat& nat, bool ipv6) {
  using Side = action::Nat::Side;
  const ft_nat_side side = nat.side == Side::kSource        ? FT_NEW_SOURCE_NAT
                           : nat.side == Side::kDestination ? FT_NEW_DESTINATION_NAT
                                                            : FT_EXISTING_NAT;
  const absl::uint128 more = nat.last_address - nat.first_address;
  return {.first_address = {absl::Uint128High64(nat.first_address),
                            absl::Uint128Low64(nat.first_address)},
          .more_addresses = absl::Uint128Low64(std::min<absl::uint128>(more, UINT64_MAX)),
          .first_port = nat.first_port,
          .more_ports = static_cast<uint16_t>(nat.last_port - nat.first_port),
          .side = static_cast<uint8_t>(side),
          .has_addresses = nat.first_address != 0 && nat.ipv6 == ipv6,
          .random = nat.random};
}

std::optional<DropReason> RefusalIn(uint32_t outcome) {
  if ((outcome & FT_CT_TABLE_FULL) != 0) return DropReason::kConnTableFull;
  if ((outcome & FT_CT_ZONE_LIMIT) != 0) return DropReason::kZoneLimit;
  if ((outcome & FT_CT_NAT_EXHAUSTED) != 0) return DropReason::kNatExhausted;
  return std::nullopt;
}

std::string Summary(uint16_t zone, const action::Ct& ct, uint32_t outcome,
                    const MetadataKey& details) {
  constexpr std::array kNames = {"+new", "+est", "+rel", "+rpl", "+inv", "+trk", "+snat", "+dnat"};
  std::string words = absl::StrCat("ct: zone ", zone, ", ");
  for (size_t bit = 0; bit < kNames.size(); ++bit)
    words += (outcome >> bit & 1) != 0 ? kNames[bit] : "";
  if (details.ct_mark != 0) absl::StrAppendFormat(&words, ", mark %#x", ntohl(details.ct_mark));
  if (const FieldValue label = Describe(Field::kCtLabel).Get(details); label != 0) {
    absl::StrAppendFormat(&words, ", label %#x", label);
  }
  if (const auto refusal = RefusalIn(outcome))
    return absl::StrCat(words, ", refused: ", DropReasonName(*refusal));
  return words + (ct.commit && (outcome & kCtInvalid) == 0 ? ", committed" : "");
}

// Its protocol, addresses and ports, as a mask.
const FlowKey& BitsOf(const Tuple& tuple) {
  using enum Field;
  static const auto kBits = [] {
    const auto of = [](auto... fields) { return (Describe(fields).Mask() | ...); };
    const FlowKey ipv4 = of(kIpProto, kIpv4Src, kIpv4Dst), ipv6 = of(kIpProto, kIpv6Src, kIpv6Dst);
    return std::array{ipv4, ipv6, ipv4 | of(kTpSrc, kTpDst), ipv6 | of(kTpSrc, kTpDst)};
  }();
  return kBits[tuple.ipv6 + 2 * tuple.HasPorts()];
}

}  // namespace

void Translator::Do(const action::Ct& ct) {
  met_ct_ = true;
  const ft_ct encoded = Encode(ct);
  if (!context_.Has(Prerequisite::kIp))
    return FinishCt(ct, encoded.zone, kCtTracked | kCtInvalid, 0, nullptr);

  const TranslationContext::Headers& now = context_.Now();
  if (packet_.runner != nullptr && !packet_.runner->CanTrack()) {
    MakeUncacheable(packet_.key.ip_frag != 0
                        ? "only the daemon tracks fragments"
                        : "it is an ICMP error, whose connection only the daemon can find");
  } else if ((now.written.tp_src | now.written.tp_dst) != 0 &&
             !context_.Has(Prerequisite::kPorts)) {
    MakeUncacheable("its ICMP type or code is changed before ct");
  }
  MaySuspend() ? SuspendForCt(ct, encoded) : TrackNow(ct, encoded);
}

void Translator::Do(action::CtClear /*clear*/) {
  context_.SetConnection(0, 0, 0);
  context_.ForgetTranslation();
}

ft_ct Translator::Encode(const action::Ct& ct) {
  Marks marks;
  Marks mask;
  for (const Action& step : ct.exec) {
    const auto* move = std::get_if<action::Move>(&step);
    const FieldBits bits =
        move != nullptr ? FieldBits{move->to.field, context_.Read(move->from) << move->to.offset,
                                    move->to.Mask()}
                        : std::get<action::SetField>(step).bits;
    const auto assign = [&]<typename T>(T& value, T& changed) {
      value = static_cast<T>((value & ~bits.mask) | bits.value);
      changed |= static_cast<T>(bits.mask);
    };
    bits.field == Field::kCtMark ? assign(marks.mark, mask.mark) : assign(marks.label, mask.label);
  }
  const uint16_t zone =
      ct.zone_field ? static_cast<uint16_t>(context_.Read(*ct.zone_field)) : ct.zone;
  return {.nat = ct.nat ? EncodeNat(*ct.nat, Meets(context_.Now().actual, Prerequisite::kIpv6))
                        : ft_nat{},
          .marks = marks.Shared(),
          .marks_mask = mask.Shared(),
          .zone = zone,
          .commit = ct.commit,
          .force = ct.force,
          .sets_marks = !ct.exec.empty(),
          .translated = context_.Now().translated_in == zone};
}

void Translator::SuspendForCt(action::Ct ct, const ft_ct& encoded) {
  const TranslationContext::Headers& now = context_.Now();
  ft_operation operation = MakeOperation(FT_TRACK);
  operation.tuple_from = now.actual_from;
  operation.key_from = ct.table ? now.actual_from : now.seen_from;
  operation.shows_nat = ct.table.has_value();
  operation.marks_from = ct.table ? depth_ + 1 : 0;
  const Pipeline::Port& port = *pipeline_.FindPort(ingress_);
  operation.reports_heavy = port.flower_first;

  ft_track_operation& track = operation.track;
  track.ct = encoded;
  const bool ipv6 = Meets(now.actual, Prerequisite::kIpv6);
  const FlowKey set = now.actual & now.written;
  ft_copy_ends(&set, ipv6, &track.set);
  ft_copy_ends(&now.written, ipv6, &track.keep);
  for (auto& word : track.keep.words) word = ~word;

  ct.zone = encoded.zone;
  ct.zone_field.reset();
  Suspend(operation, std::move(ct));
}

// For one packet or, in a flattened flow, for one connection.
void Translator::TrackNow(const action::Ct& ct, const ft_ct& encoded) {
  if (packet_.runner == nullptr || ((packet_.key.ip_frag & FT_FRAG_LATER) != 0 && !packet_.first)) {
    MakeUncacheable("a later fragment follows its first, which only the daemon remembers");
    return Refuse(DropReason::kFragment);
  }
  auto [tuple, role] = ReadTuple();
  tuple.zone = encoded.zone;
  if (packet_.key.ip_frag == FT_FRAG_ANY && packet_.length != 0 &&
      pipeline_.GetState().fragments.IsTooShort(tuple.ipv6,
                                                packet_.UntaggedLength() - kEthHeaderBytes))
    role = FT_UNTRACKABLE;

  // By now the first fragment may have changed the connection, but the whole datagram must agree.
  const size_t turn = tracked_.size();
  const bool follows_first = packet_.first && turn < packet_.first->tracked.size() &&
                             packet_.first->tracked[turn].first == tuple;
  const TrackResult result = follows_first ? packet_.first->tracked[turn].second
                                           : packet_.runner->Track(encoded, tuple, role);
  if (packet_.key.ip_frag != 0 && turn < FirstFragment::kMostTracked)
    tracked_.emplace_back(tuple, result);

  if (context_.uncacheable == nullptr) {
    const std::optional<Dependency> dependency = packet_.runner->Flatten();
    if (!dependency) MakeUncacheable("its connection is not established");
    const auto is_same = [&](const Dependency& other) {
      return other.record == dependency->record && other.version == dependency->version;
    };
    if (dependency && std::ranges::none_of(dependencies_.state, is_same))
      dependencies_.state.push_back(*dependency);
    dependencies_.flattened = dependency.has_value();
  }
  if (!RefusalIn(result.outcome) && result.tuple != tuple) ApplyNat(tuple, role, result.tuple);
  FinishCt(ct, encoded.zone, result.outcome, 0, &result.details);
}

// A flattened flow gets the whole tuple, and the flags that keep the packets that open and close
// connections out of it.
std::pair<Tuple, ft_role> Translator::ReadTuple() {
  const TranslationContext::Headers& now = context_.Now();
  const auto* body = reinterpret_cast<const uint8_t*>(now.icmp_body.data());
  ft_tuple shared;
  const ft_role role =
      ft_tuple_of(&now.actual, now.icmp_body.empty() ? 0 : Load<uint16_t>(body), &shared);
  const Tuple tuple = Tuple::Of(shared);
  context_.IsFragment();
  context_.ConsultActual(BitsOf(tuple));
  if (tuple.protocol == IPPROTO_TCP)
    context_.consulted.tcp_flags |= htons(kTcpFin | kTcpSyn | kTcpRst | kTcpAck);
  if (role != FT_ICMP_ERROR) return {tuple, role};

  // An error goes to whoever sent the packet that it quotes.
  const std::optional<Tuple> quoted = ReadQuote(now.icmp_body, tuple.ipv6);
  if (!quoted || quoted->source != tuple.destination) return {tuple, FT_UNTRACKABLE};
  return {quoted->Reversed(), role};
}

void Translator::ApplyNat(const Tuple& before, ft_role role, const Tuple& after) {
  // An error from a router on the way keeps its source, unless the connection's is hidden too.
  if (after.source != before.source)
    context_.Translate(SourceOf(after), after.source.Value(), after.zone);
  context_.Translate(DestinationOf(after), after.destination.Value(), after.zone);
  if (role == FT_ICMP_ERROR) {
    WriteQuote(after.Reversed(), context_.IcmpBody());
  } else if (after.IsIcmp()) {
    WriteQuery(ntohs(context_.Now().actual.tp_src), after, context_.IcmpBody());
  } else if (after.HasPorts()) {
    context_.Translate(Field::kTpSrc, after.source_port, after.zone);
    context_.Translate(Field::kTpDst, after.destination_port, after.zone);
  }
}

// The connection's NAT and details are the result of the stage of this `depth`. With none, its NAT
// has been applied, and these are its `details`.
void Translator::FinishCt(const action::Ct& ct, uint16_t zone, uint32_t outcome, uint8_t depth,
                          const FlowKey* details) {
  const uint8_t marks_from = (outcome & kCtInvalid) == 0 ? depth : 0;
  Note([&] {
    const FlowKey known = details != nullptr ? *details
                          : marks_from != 0  ? packet_.runner->DetailsAt(marks_from, 0)
                                             : FlowKey();
    return Summary(zone, ct, outcome, DetailsIn(known));
  });
  if (const std::optional<DropReason> refusal = RefusalIn(outcome)) return Refuse(*refusal);
  if (depth != 0 && (outcome & FT_CT_NAT) != 0) context_.TranslateAs(depth, zone);
  context_.SetConnection(0, 0, 0);
  if (!ct.table) return;
  Fork([&] {
    context_.FollowFirstFragment();
    context_.Reparse();
    context_.SetConnection(outcome, zone, marks_from);
    if (details != nullptr) context_.Metadata() |= DetailsIn(*details);
    Search(*ct.table);
  });
}

}  // namespace flowtier
