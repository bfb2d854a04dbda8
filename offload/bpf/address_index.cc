#include "offload/bpf/address_index.h"

#include <utility>

#include "offload/bpf/shared_memory.h"

namespace flowtier {
namespace {

static_assert(FT_PACKED_BYTE_BITS == CountNote::kPackedByteBits);

// With six rules to eight slots, one in twenty finds its line full. A roomier index would
// hold more, but less of it would stay in the caches.
size_t SlotLinesFor(size_t members) {
  constexpr size_t kLineMembers = 6;
  constexpr size_t kNewcomers = 4096;
  return (members + kNewcomers) / kLineMembers;
}

// An entry's second word has the two addresses, of which its subtable masks one away.
__be32 AddressOf(const ft_whole_entry& rule) { return rule.key[1] | rule.key[1] >> 32; }

}  // namespace

bool AddressIndex::Suits(const FlowKey& mask) {
  FlowKey rest = mask;
  rest.words[0] = rest.ipv4_src = rest.ipv4_dst = 0;
  return !rest.Any() && (mask.ipv4_src == 0) != (mask.ipv4_dst == 0);
}

size_t AddressIndex::LinesFor(size_t members) {
  const size_t lines = SlotLinesFor(members);
  return lines + (lines * FT_LINE_SLOTS + FT_LINE_OWNERS - 1) / FT_LINE_OWNERS;
}

void AddressIndex::Start(const Kind& kind, const FlowKey& mask, size_t members,
                         uint32_t first_line) {
  header_ = {.first_mask = mask.words[0],
             .first_word = kind.first_word,
             .source_mask = mask.ipv4_src,
             .destination_mask = mask.ipv4_dst,
             .action_class = kind.action_class,
             .first_line = first_line,
             .lines = static_cast<uint32_t>(SlotLinesFor(members)),
             .subtable = kind.subtable};
  slots_.resize(first_line);
}

void AddressIndex::AddToIndex(uint32_t rule, absl::FunctionRef<void(MapWord)> note) {
  const ft_whole_entry& entry = lines_[rule].entry;
  const Kind kind = {header_.subtable, header_.action_class, header_.first_word};
  const __be32 address = AddressOf(entry);
  if (!Exists() || KindOf(entry) != kind || address == 0) return;
  const uint32_t line = ft_index_line(&header_, seed_, address);
  for (uint32_t place = 0; place < FT_LINE_SLOTS; ++place) {
    const uint32_t slot = line * FT_LINE_SLOTS + place;
    if (Owner(slot) != 0) continue;
    slots_[rule] = slot;
    Owner(slot) = rule;
    note(lines_.Locate(line, offsetof(ft_index_slots, counters) + place * sizeof(uint32_t)));
    return Publish(Address(slot), address);
  }
}

void AddressIndex::Close(uint32_t rule) {
  if (const uint32_t slot = SlotOf(rule)) Publish(Address(slot), 0);
}

void AddressIndex::Free(uint32_t rule) {
  if (SlotOf(rule) == 0) return;
  const uint32_t slot = std::exchange(slots_[rule], 0);
  Publish(PackedCounter(slot), 0);
  Owner(slot) = 0;
}

Counts AddressIndex::Read(uint32_t rule) const {
  const uint32_t slot = SlotOf(rule);
  return slot != 0 ? CountNote::InPackedCounter(std::atomic_ref(PackedCounter(slot)).load())
                   : Counts();
}

__be32& AddressIndex::Address(uint32_t slot) const {
  return lines_[slot / FT_LINE_SLOTS].slots.addresses[slot % FT_LINE_SLOTS];
}

uint32_t& AddressIndex::PackedCounter(uint32_t slot) const {
  return lines_[slot / FT_LINE_SLOTS].slots.counters[slot % FT_LINE_SLOTS];
}

uint32_t& AddressIndex::Owner(uint32_t slot) const {
  const uint32_t at = ft_index_owner(&header_, slot);
  return lines_[at / FT_LINE_OWNERS].owners[at % FT_LINE_OWNERS];
}

}  // namespace flowtier
