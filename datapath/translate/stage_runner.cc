#include "datapath/translate/stage_runner.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "datapath/base/clock.h"
#include "datapath/translate/stage.h"

namespace flowtier {
namespace {

void Draw(ft_context& context, const ft_operation& operation,
          absl::Span<const ft_candidate> candidates) {
  ft_hash_for_select(&context, &operation);
  for (const ft_candidate& candidate : candidates) ft_draw_lot(&context, &candidate);
  ft_finish_select(&context, &operation);
}

FlowKey AsKey(const ft_key& shared) { return std::bit_cast<FlowKey>(shared); }

}  // namespace

void StageRunner::Start(State& state, const Upcall& packet, bool reports_heavy) {
  reports_heavy_ = reports_heavy;
  state_ = &state;
  packet_ = &packet;
  begun_ = false;
}

// With only a key to go by, the windows are not checked.
void StageRunner::Begin() {
  if (std::exchange(begun_, true)) return;
  const FlowKey& key = packet_->key;
  const absl::Span<const uint8_t> header =
      packet_->first ? packet_->first->header : packet_->transport;
  state_->connections.Prepare(context_, packet_->now ? *packet_->now : MonotonicNow());
  context_.arrived = key;
  context_.packets = 1;
  context_.bytes = packet_->length;
  context_.dry_run = !packet_->now;
  context_.unchecked = header.empty() || packet_->first;
  context_.partial = key.ip_frag != 0;

  const auto flags = static_cast<uint8_t>(ntohs(key.tcp_flags) & FT_TRACKED_FLAGS);
  ft_segment& segment = context_.segment = {.flags = flags, .scale = FT_NO_SCALE};
  if ((packet_->first ? packet_->first->protocol : key.ip_proto) == IPPROTO_TCP &&
      !header.empty()) {
    std::array<__be32, 4> words;
    std::memcpy(words.data(), header.data(), sizeof(words));
    const size_t options = ft_read_segment(&segment, words.data(), header.size());
    if (options != 0 && FT_TCP_HEADER_BYTES + options <= header.size()) {
      std::copy_n(header.begin() + FT_TCP_HEADER_BYTES, options, context_.options);
      segment.scale = ft_find_scale(&context_, options);
    }
  }
  ft_start(&context_,
           header.size() >= kIcmpBodyAt + 2 ? Load<uint16_t>(header.data() + kIcmpBodyAt) : 0);
  ft_start_attempt(&context_);
  context_.reports_heavy = reports_heavy_;
  lost_race_ = false;
  staged_.reset();
}

void StageRunner::TryAgain() {
  const uint8_t attempt = context_.attempt + 1;
  begun_ = false;
  Begin();
  context_.attempt = attempt;
}

bool StageRunner::CanTrack() const {
  ft_tuple tuple;
  return packet_->key.ip_frag == 0 && ft_tuple_of(&packet_->key, 0, &tuple) != FT_ICMP_ERROR;
}

bool StageRunner::CanRun(const Stage& stage) const {
  return stage.operation.kind != FT_TRACK || CanTrack();
}

FlowKey StageRunner::Run(const Stage& stage) {
  Begin();
  const ft_operation& operation = stage.operation;
  if (operation.kind == FT_SELECT) Draw(context_, operation, stage.candidates);
  if (operation.kind == FT_TRACK) ft_run_track(&context_, &operation);
  ft_stage_key(&context_, &operation);
  return AsKey(context_.key);
}

// A real connection's NAT still applies.
FlowKey StageRunner::Suppose(const Stage& stage, uint32_t state) {
  uint16_t& outcome = context_.results[stage.Depth()].outcome;
  if ((state & FT_CT_INVALID) != 0) outcome = 0;
  outcome = (outcome & FT_CT_NAT) | state | FT_CT_TRACKED;
  ft_stage_key(&context_, &stage.operation);
  return AsKey(context_.key);
}

FlowKey StageRunner::DetailsAt(uint8_t marks_from, uint8_t hash_from) {
  ft_details_key(&context_, marks_from, hash_from);
  return AsKey(context_.key);
}

Edit StageRunner::EditFor(uint8_t depth) const {
  const ft_tuple& tuple = TupleAt(depth);
  ft_tuple all = tuple;
  all.ports[FT_SOURCE] = all.ports[FT_DESTINATION] = UINT16_MAX;
  std::fill(all.words + 1, std::end(all.words), UINT64_MAX);
  Edit edit;
  ft_show_tuple(&tuple, &edit.value);
  ft_show_tuple(&all, &edit.mask);
  if (ft_is_icmp(&tuple)) {
    ft_tuple arrived;
    const bool reply = ft_tuple_of(&context_.arrived, 0, &arrived) == FT_ICMP_REPLY;
    edit.icmp_body.assign(reinterpret_cast<const char*>(&tuple.ports[reply]), sizeof(uint16_t));
  }
  return edit;
}

TrackResult StageRunner::Track(const ft_ct& ct, const Tuple& tuple, ft_role role) {
  Begin();
  const uint8_t staged = staged_.emplace(staged_.value_or(context_.tracked_count));
  if (context_.tracked_count == FT_MAX_TRACKED) {
    // As in a flood through many zones. Those connections cannot wait for the packet to finish.
    for (uint32_t i = staged; packet_->now && i < FT_MAX_TRACKED; ++i) {
      const bool lost = ft_open(&context_, &context_.tracked[i], /*last=*/0) == 0;
      if (!lost) ft_update(&context_, i);
      lost_race_ |= lost;
    }
    if (packet_->now) AnnounceChanges(staged);
    context_.tracked_count = staged;
    context_.commits =
        std::ranges::count_if(std::span(context_.tracked, staged),
                              [](const ft_tracked& it) { return (it.flags & FT_COMMITTED) != 0; });
  }
  context_.role = role;
  ft_result& result = context_.results[kWithinTranslation];
  result.tuple = tuple.Shared();
  ft_track(&context_, &ct, &result);
  const bool valid = (result.outcome & FT_CT_INVALID) == 0;
  return {result.outcome, Tuple::Of(result.tuple), DetailsAt(valid ? kWithinTranslation : 0, 0)};
}

// A flow that matches on no ICMP identifier, and on TCP's flags, leaves the rest to the tracker.
std::optional<Dependency> StageRunner::Flatten() const {
  const ft_result& result = context_.results[kWithinTranslation];
  const ft_tracked& tracked = context_.tracked[result.tracked];
  if ((result.outcome & FT_CT_INVALID) != 0 || tracked.flags != 0 || ft_is_news(&tracked) ||
      context_.role != FT_ANY_PACKET) {
    return std::nullopt;
  }
  const bool is_plain = ft_state_of(tracked.status) == FT_ESTABLISHED &&
                        (tracked.status & FT_ASSURED) != 0 &&
                        (context_.segment.flags & (FT_SYN | FT_FIN | FT_RST)) == 0;
  if (ft_state_of(tracked.status) < FT_UDP && !is_plain) return std::nullopt;
  return state_->connections.DependOn(tracked);
}

StageRunner::Choice StageRunner::Select(const FlowKey& key, const ft_operation& operation,
                                        absl::Span<const ft_candidate> candidates) {
  ft_context context{};
  context.arrived = key;
  ft_operation on_key = operation;
  on_key.tuple_from = on_key.depth = 0;
  Draw(context, on_key, candidates);
  return {context.results[0].outcome, context.results[0].hash};
}

bool StageRunner::Confirm() {
  if (!begun_) return true;
  const bool confirmed = !lost_race_ && ft_confirm(&context_);
  AnnounceChanges(0);
  return confirmed;
}

void StageRunner::AnnounceChanges(size_t first) const {
  for (size_t i = first; context_.changes_offloaded != 0 && i < context_.tracked_count; ++i) {
    const ft_tracked& tracked = context_.tracked[i];
    if ((tracked.status & FT_OFFLOADED) != 0)
      state_->changes.Announce(ConnectionTable::KeyOf(tracked));
  }
}

}  // namespace flowtier
