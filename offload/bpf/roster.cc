#include "offload/bpf/roster.h"

#include <utility>

#include "offload/bpf/shared_memory.h"

namespace flowtier {
namespace {

static_assert(FT_SLATE_BYTE_BITS == CountNote::kSlateByteBits);

// With six rules to eight seats, one in twenty finds its line full. A roomier roster would seat
// more, but less of it would stay in the caches.
size_t SeatLinesFor(size_t members) {
  constexpr size_t kLineMembers = 6;
  constexpr size_t kNewcomers = 4096;
  return (members + kNewcomers) / kLineMembers;
}

// An entry's second word has the two addresses, of which its level masks one away.
__be32 AddressOf(const ft_whole_entry& rule) { return rule.key[1] | rule.key[1] >> 32; }

}  // namespace

bool Roster::Suits(const FlowKey& mask) {
  FlowKey rest = mask;
  rest.words[0] = rest.ipv4_src = rest.ipv4_dst = 0;
  return !rest.Any() && (mask.ipv4_src == 0) != (mask.ipv4_dst == 0);
}

size_t Roster::LinesFor(size_t members) {
  const size_t lines = SeatLinesFor(members);
  return lines + (lines * FT_LINE_SEATS + FT_LINE_OWNERS - 1) / FT_LINE_OWNERS;
}

void Roster::Start(const Kind& kind, const FlowKey& mask, size_t members, uint32_t first_line) {
  header_ = {.first_mask = mask.words[0],
             .first_word = kind.first_word,
             .source_mask = mask.ipv4_src,
             .destination_mask = mask.ipv4_dst,
             .action_class = kind.action_class,
             .first_line = first_line,
             .lines = static_cast<uint32_t>(SeatLinesFor(members)),
             .level = kind.level};
  seats_.resize(first_line);
}

void Roster::Seat(uint32_t rule, absl::FunctionRef<void(MapWord)> note) {
  const ft_whole_entry& entry = lines_[rule].entry;
  const Kind kind = {header_.level, header_.action_class, header_.first_word};
  const __be32 address = AddressOf(entry);
  if (!Exists() || KindOf(entry) != kind || address == 0) return;
  const uint32_t line = ft_roster_line(&header_, seed_, address);
  for (uint32_t place = 0; place < FT_LINE_SEATS; ++place) {
    const uint32_t seat = line * FT_LINE_SEATS + place;
    if (Owner(seat) != 0) continue;
    seats_[rule] = seat;
    Owner(seat) = rule;
    note(lines_.Locate(line, offsetof(ft_seats, slates) + place * sizeof(uint32_t)));
    return Publish(Address(seat), address);
  }
}

void Roster::Close(uint32_t rule) {
  if (const uint32_t seat = SeatOf(rule)) Publish(Address(seat), 0);
}

void Roster::Free(uint32_t rule) {
  if (SeatOf(rule) == 0) return;
  const uint32_t seat = std::exchange(seats_[rule], 0);
  Publish(Slate(seat), 0);
  Owner(seat) = 0;
}

Counts Roster::Read(uint32_t rule) const {
  const uint32_t seat = SeatOf(rule);
  return seat != 0 ? CountNote::OnSlate(std::atomic_ref(Slate(seat)).load()) : Counts();
}

__be32& Roster::Address(uint32_t seat) const {
  return lines_[seat / FT_LINE_SEATS].seats.addresses[seat % FT_LINE_SEATS];
}

uint32_t& Roster::Slate(uint32_t seat) const {
  return lines_[seat / FT_LINE_SEATS].seats.slates[seat % FT_LINE_SEATS];
}

uint32_t& Roster::Owner(uint32_t seat) const {
  const uint32_t at = ft_roster_owner(&header_, seat);
  return lines_[at / FT_LINE_OWNERS].owners[at % FT_LINE_OWNERS];
}

}  // namespace flowtier
