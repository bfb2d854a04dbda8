// `ct`: from a packet to its connection, and from the connection's NAT to edits.

#include "absl/strings/str_format.h"
#include "datapath/translate/icmp.h"
#include "datapath/translate/translator.h"

namespace flowtier {
namespace {

Field SourceOf(const Tuple& tuple) { return tuple.ipv6 ? Field::kIpv6Src : Field::kIpv4Src; }
Field DestinationOf(const Tuple& tuple) { return tuple.ipv6 ? Field::kIpv6Dst : Field::kIpv4Dst; }

void SetMarks(const Actions& exec, TranslationContext& context, TrackRequest& request) {
  for (const Action& step : exec) {
    const auto* move = std::get_if<action::Move>(&step);
    const FieldBits bits =
        move != nullptr ? FieldBits{move->to.field, context.Read(move->from) << move->to.offset,
                                    move->to.Mask()}
                        : std::get<action::SetField>(step).bits;
    const auto assign = [&]<typename T>(T& value, T& mask) {
      value = static_cast<T>((value & ~bits.mask) | bits.value);
      mask |= static_cast<T>(bits.mask);
    };
    bits.field == Field::kCtMark ? assign(request.marks.mark, request.marks_mask.mark)
                                 : assign(request.marks.label, request.marks_mask.label);
  }
}

void SetFields(MetadataKey& metadata, uint32_t state, uint16_t zone, const Marks& marks) {
  metadata.ct_state = htonl(state);
  metadata.ct_zone = htons(zone);
  metadata.ct_mark = htonl(marks.mark);
  Describe(Field::kCtLabel).Set(metadata, marks.label);
}

std::string Summary(uint16_t zone, const action::Ct& ct, const TrackResult& result) {
  constexpr std::array kNames = {"+new", "+est", "+rel", "+rpl", "+inv", "+trk", "+snat", "+dnat"};
  std::string words = absl::StrCat("ct: zone ", zone, ", ");
  for (size_t bit = 0; bit < kNames.size(); ++bit)
    words += (result.state >> bit & 1) != 0 ? kNames[bit] : "";
  if (result.marks.mark != 0) absl::StrAppendFormat(&words, ", mark %#x", result.marks.mark);
  if (result.marks.label != 0) absl::StrAppendFormat(&words, ", label %#x", result.marks.label);
  if (result.refused) return absl::StrCat(words, ", refused: ", DropReasonName(*result.refused));
  return words + (ct.commit && (result.state & kCtInvalid) == 0 ? ", committed" : "");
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
  const uint16_t zone =
      ct.zone_field ? static_cast<uint16_t>(context_.Read(*ct.zone_field)) : ct.zone;
  met_ct_ = true;
  if ((packet_.key.ip_frag & FT_FRAG_LATER) != 0 && !packet_.first) {
    MakeUncacheable("a later fragment follows its first, which only the daemon remembers");
    return Refuse(DropReason::kFragment);
  }

  TrackResult result = {.state = kCtTracked | kCtInvalid,
                        .uncacheable = "connection tracking finds it invalid"};
  std::optional<TrackRequest> request = RequestFor(zone);
  if (request) {
    request->commit = ct.commit;
    request->force = ct.force;
    if (ct.nat) request->nat = &*ct.nat;
    SetMarks(ct.exec, context_, *request);
    const std::optional<TrackResult> tracked = Track(*request);
    stopped_ = !tracked;
    if (stopped_) return;
    result = *tracked;
  }
  Note([&] { return Summary(zone, ct, result); });
  result.dependency ? dependencies_.state.push_back(*result.dependency)
                    : MakeUncacheable(result.uncacheable);
  if (result.refused) return Refuse(*result.refused);
  if (result.becomes) ApplyNat(*request, *result.becomes);

  if (ct.table) {
    Fork([&] {
      context_.FollowFirstFragment();
      context_.Reparse();
      SetFields(context_.Metadata(), result.state, zone, result.marks);
      Search(*ct.table);
    });
  }
  SetFields(context_.Metadata(), 0, 0, {});
}

void Translator::Do(action::CtClear /*clear*/) {
  SetFields(context_.Metadata(), 0, 0, {});
  context_.ForgetTranslation();
}

// Unset if a meter has dropped the packet first.
std::optional<TrackResult> Translator::Track(const TrackRequest& request) {
  // By now the first fragment may have changed the connection, but the whole datagram must agree.
  const size_t turn = tracked_.size();
  if (packet_.first && turn < packet_.first->tracked.size() &&
      packet_.first->tracked[turn].first == request.tuple) {
    return tracked_.emplace_back(packet_.first->tracked[turn]).second;
  }
  ConnectionTable& connections = pipeline_.GetState().connections;
  if (request.now && std::ranges::any_of(context_.steps, &Step::IsOpenMeter)) {
    TrackRequest dry_run = request;
    dry_run.now.reset();
    if (const char* uncacheable = connections.Track(dry_run).uncacheable) {
      MakeUncacheable(uncacheable);
      if (!RunMeters()) return std::nullopt;
    }
  }
  TrackResult result = connections.Track(request);
  if (packet_.key.ip_frag != 0 && turn < FirstFragment::kMostTracked)
    tracked_.emplace_back(request.tuple, result);
  return result;
}

// Unset if the packet can belong to no connection. A flow gets the whole tuple, and the flags that
// keep the packets that open and close connections out of it.
std::optional<TrackRequest> Translator::RequestFor(uint16_t zone) {
  if (!context_.Has(Prerequisite::kIp)) return std::nullopt;
  if (context_.IsFragment()) MakeUncacheable("only the daemon tracks fragments");
  const TranslationContext::Headers& now = context_.Now();
  const auto take = [&](Field field) {
    context_.Consult(Describe(field).Mask());
    return Describe(field).Get(now.actual);
  };

  TrackRequest request = {.translated = now.translated_in == zone, .now = packet_.now};
  const FlowKey& key = now.actual;
  Tuple& tuple = request.tuple = {
      .zone = zone, .protocol = key.ip_proto, .ipv6 = Meets(key, Prerequisite::kIpv6)};
  tuple.source = tuple.ipv6 ? Describe(Field::kIpv6Src).Get(key) : ntohl(key.ipv4_src);
  tuple.destination = tuple.ipv6 ? Describe(Field::kIpv6Dst).Get(key) : ntohl(key.ipv4_dst);
  context_.Consult(BitsOf(tuple));
  if (tuple.protocol == 0) return std::nullopt;  // As a malformed header reads.

  if (tuple.HasPorts()) {
    tuple.source_port = ntohs(key.tp_src);
    tuple.destination_port = ntohs(key.tp_dst);
    if (tuple.source_port == 0 || tuple.destination_port == 0) return std::nullopt;
  }
  if (tuple.protocol == IPPROTO_TCP) {
    constexpr uint16_t kFlags = kTcpFin | kTcpSyn | kTcpRst | kTcpAck;
    context_.consulted.tcp_flags |= htons(kFlags);
    request.tcp_flags = ntohs(now.actual.tcp_flags) & kFlags;
    request.may_begin = request.tcp_flags != (kTcpSyn | kTcpAck);
    if (!Progress::IsSane(request.tcp_flags)) return std::nullopt;
  }
  if (!tuple.IsIcmp()) return request;

  const auto type = static_cast<uint8_t>(take(Field::kIcmpType));
  const IcmpRole role = RoleOf(type, tuple.ipv6);
  if (role == IcmpRole::kError) {
    // An error goes to whoever sent the packet that it quotes.
    const std::optional<Tuple> quoted = ReadQuote(now.icmp_body, tuple.ipv6);
    if (!quoted || quoted->source != tuple.destination) return std::nullopt;
    tuple = quoted->Reversed();
    tuple.zone = zone;
    request.related = true;
    return request;
  }
  if (role == IcmpRole::kOther || take(Field::kIcmpCode) != 0) return std::nullopt;
  SetQuery(type, now.icmp_body, tuple);
  request.may_begin = role == IcmpRole::kRequest;
  return request;
}

void Translator::ApplyNat(const TrackRequest& request, const Tuple& after) {
  // An error from a router on the way keeps its source, unless the connection's is hidden too.
  if (after.source != request.tuple.source)
    context_.Translate(SourceOf(after), after.source.Value(), after.zone);
  context_.Translate(DestinationOf(after), after.destination.Value(), after.zone);
  if (request.related) {
    WriteQuote(after.Reversed(), context_.IcmpBody());
  } else if (after.IsIcmp()) {
    WriteQuery(ntohs(context_.Now().actual.tp_src), after, context_.IcmpBody());
  } else if (after.HasPorts()) {
    context_.Translate(Field::kTpSrc, after.source_port, after.zone);
    context_.Translate(Field::kTpDst, after.destination_port, after.zone);
  }
}

}  // namespace flowtier
