#include "offload/bpf/whole_table.h"

#include <netinet/in.h>
#include <linux/if_ether.h>

#include <algorithm>
#include <bit>
#include <bitset>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "datapath/base/status_macros.h"
#include "datapath/classifier/classifier.h"
#include "datapath/packet/packet.h"

namespace flowtier {
namespace {

constexpr uint32_t kKeyHalves = sizeof(ft_key) / sizeof(uint16_t);

// Besides the first, which every subtable has.
int WordsIn(const FlowKey& mask) {
  return std::count_if(mask.words + 1, mask.words + FT_KEY_WORDS, std::identity());
}

uint16_t HalfOf(const FlowKey& key, uint32_t at) {
  return Load<uint16_t>(reinterpret_cast<const uint8_t*>(&key) + at * sizeof(uint16_t));
}

// The 16 bits that spread the rules most widely. Those of the first word would not do, since the
// programs put the port's number there.
uint32_t BestPrefilter(absl::Span<const RulePtr> rules) {
  constexpr size_t kSample = 1 << 14;
  constexpr uint32_t kFirst = sizeof(uint64_t) / sizeof(uint16_t);
  std::vector<std::bitset<1 << 16>> seen(kKeyHalves);
  for (size_t i = 0; i < rules.size(); i += rules.size() / kSample + 1) {
    const Match& match = rules[i]->spec.match;
    for (uint32_t at = kFirst; at < kKeyHalves; ++at) {
      if (HalfOf(match.mask, at) == 0xffff) seen[at].set(HalfOf(match.value, at));
    }
  }
  const auto spread = [](const auto& values) { return values.count(); };
  return std::ranges::max_element(seen.begin() + kFirst, seen.end(), {}, spread) - seen.begin();
}

ft_whole_table& Reset(ft_whole_table& header, size_t capacity) {
  const uint32_t lines = FT_HOME_BUCKETS * capacity / FT_LINE_BUCKETS;
  return header = {.buckets = lines * FT_LINE_BUCKETS};
}

}  // namespace

bool WholeTable::FitsRule(const FlowKey& mask) { return WordsIn(mask) < FT_WHOLE_WORDS; }
bool WholeTable::FitsOutcome(const FlowKey& mask) { return WordsIn(mask) + 1 < FT_WHOLE_WORDS; }

WholeTable::WholeTable(BpfMaps& maps, uint32_t place, size_t capacity)
    : maps_(maps),
      place_(place),
      header_(Reset(maps.whole_tables[place], capacity)),
      lines_(maps, place),
      entries_(capacity),
      address_index_(header_.address_index, lines_, maps.config.seeds[0]) {
  for (std::vector<Subtable>& list : subtables_) list.resize(1);
}

absl::StatusOr<std::unique_ptr<WholeTable>> WholeTable::Create(BpfMaps& maps, uint32_t place,
                                                               size_t capacity,
                                                               absl::Span<const RulePtr> rules) {
  std::unique_ptr<WholeTable> self(new WholeTable(maps, place, capacity));
  self->header_.prefilter_at = BestPrefilter(rules);
  if (const auto added = self->lines_.Append(self->FirstLine() + capacity); !added.ok()) {
    self->Release();
    return added.status();
  }
  return self;
}

void WholeTable::MakeAddressIndex(absl::Span<const Line> rules) {
  absl::flat_hash_map<AddressIndex::Kind, size_t> kinds;
  for (const Line rule : rules) ++kinds[AddressIndex::KindOf(At(rule))];
  for (const auto& [kind, members] : kinds) {
    const FlowKey& mask = subtables_[0][kind.subtable].shape.match.mask;
    if (2 * members <= rules.size() || !AddressIndex::Suits(mask)) continue;
    const absl::StatusOr<uint32_t> first = lines_.Append(AddressIndex::LinesFor(members));
    if (first.ok()) address_index_.Start(kind, mask, members, *first);
  }
  for (const Line rule : rules) NoteIfHigher(At(rule));
}

// As with the prefilter, a subtable stays among the higher ones once it is there.
void WholeTable::NoteIfHigher(const ft_whole_entry& rule) {
  ft_address_index& address_index = header_.address_index;
  if (!address_index_.Exists() || rule.subtable == address_index.subtable) return;
  const uint64_t both_match_on =
      header_.subtables[rule.subtable].mask[0] & address_index.first_mask;
  if (((rule.key[0] ^ address_index.first_word) & both_match_on) == 0 &&
      Classifier::Beats(subtables_[0][rule.subtable].shape,
                        subtables_[0][address_index.subtable].shape)) {
    Publish(address_index.higher_subtables,
            address_index.higher_subtables | uint64_t{1} << rule.subtable);
  }
}

bool WholeTable::HasRoom(absl::Span<const RulePtr> rules, size_t outcomes) const {
  if (entries_.Available() < rules.size() + outcomes || next_generation_ == kAlive) return false;
  absl::flat_hash_set<std::pair<uint16_t, FlowKey>> fresh;
  for (const RulePtr& rule : rules) {
    const RuleSpec& spec = rule->spec;
    if (FindSubtable(FT_WHOLE_RULES, spec.priority, spec.match.mask, 0) != 0) continue;
    fresh.emplace(spec.priority, spec.match.mask);
  }
  return subtables_[0].size() + fresh.size() <= FT_WHOLE_SUBTABLES;
}

uint32_t WholeTable::FindSubtable(uint32_t list, uint16_t priority, const FlowKey& mask,
                                  uint32_t class_mask) const {
  const std::vector<Subtable>& subtables = subtables_[list / FT_WHOLE_SUBTABLES];
  for (uint32_t i = 1; i < subtables.size(); ++i) {
    const auto& [shape, its_class_mask] = subtables[i];
    if (shape.priority == priority && its_class_mask == class_mask && shape.match.mask == mask) {
      return list + i;
    }
  }
  return 0;
}

// A subtable may join its list at any time, since it has no entry of a generation that is in force.
uint32_t WholeTable::AddSubtable(uint32_t list, uint16_t priority, const FlowKey& mask,
                                 uint32_t class_mask) {
  if (const uint32_t known = FindSubtable(list, priority, mask, class_mask)) return known;
  std::vector<Subtable>& subtables = subtables_[list / FT_WHOLE_SUBTABLES];
  if (subtables.size() == FT_WHOLE_SUBTABLES) return 0;
  const uint32_t id = list + subtables.size();
  subtables.push_back({{.match = {.mask = mask}, .priority = priority}, class_mask});

  ft_whole_subtable& subtable = header_.subtables[id];
  int used = 0;
  for (int word = 0; word <= FT_WHOLE_CLASS_WORD; ++word) {
    const uint64_t bits = word == FT_WHOLE_CLASS_WORD ? class_mask : mask.words[word];
    if (word != 0 && bits == 0) continue;
    subtable.mask[used] = bits;
    subtable.words[used++] = word;
  }

  uint8_t* link = &header_.next[list];
  while (*link != 0 && Classifier::Beats(subtables[*link - list].shape, subtables.back().shape)) {
    link = &header_.next[*link];
  }
  header_.next[id] = *link;
  Publish(*link, id);
  return id;
}

ft_whole_entry WholeTable::Pack(uint32_t subtable, const FlowKey& key, uint32_t class_word) const {
  ft_whole_entry entry = {.subtable = subtable};
  const auto& [mask, words] = header_.subtables[subtable];
  for (int i = 0; i < FT_WHOLE_WORDS; ++i) {
    entry.key[i] = (words[i] == FT_WHOLE_CLASS_WORD ? class_word : key.words[words[i]]) & mask[i];
  }
  return entry;
}

uint32_t WholeTable::BucketOf(const ft_whole_entry& entry) const {
  return ft_bucket(ft_whole_hash(maps_.config.seeds, entry.key, entry.subtable), header_.buckets);
}

uint32_t& WholeTable::Head(uint32_t bucket) const {
  return lines_[FT_PREFILTER_LINES + bucket / FT_LINE_BUCKETS].buckets[bucket % FT_LINE_BUCKETS];
}

WholeTable::Line WholeTable::Link(ft_whole_entry entry, uint32_t value) {
  const uint32_t bucket = BucketOf(entry);
  uint32_t& head = Head(bucket);
  entry.next = head;
  entry.born = next_generation_;
  entry.died = kAlive;
  entry.value = value;
  const Line line = FirstLine() + entries_.Take(bucket / FT_HOME_BUCKETS);
  At(line) = entry;
  Publish(head, line);
  return line;
}

void WholeTable::Remove(Line line) {
  address_index_.Close(line);
  Publish(At(line).died, next_generation_);
}

void WholeTable::Free(Line line) {
  address_index_.Free(line);
  entries_.Free(line - FirstLine());
}

// The entry must be read before the packed counter; see ft_index_credit. If the packed
// counter is moved between the two, a second look at the entry finds its counts.
Counts WholeTable::Read(Line line) const {
  const auto in_entry = [&entry = At(line)] {
    return Counts{std::atomic_ref(entry.packets).load(), std::atomic_ref(entry.bytes).load()};
  };
  Counts sum = in_entry();
  sum += address_index_.Read(line);
  const Counts later = in_entry();
  return later.Exceeds(sum) ? later : sum;
}

// The entry keeps its own `next`, for any program that is passing through it.
void WholeTable::Unlink(Line line) {
  uint32_t* link = &Head(BucketOf(At(line)));
  while (*link != line) link = &At(*link).next;
  Publish(*link, At(line).next);
}

// The prefilter may say yes wrongly, so nothing is ever taken out of it.
void WholeTable::AddToPrefilter(const Match& match, uint32_t subtable) {
  constexpr int kMostOpenBits = 8;
  constexpr size_t kFewSubtables = 3;  // Trying them all costs less than reading the prefilter.
  const uint16_t open = ~HalfOf(match.mask, header_.prefilter_at);
  const uint16_t value = HalfOf(match.value, header_.prefilter_at);
  const auto mark = [&](uint16_t bits) {
    __u64& subtables = lines_[bits / FT_LINE_PREFILTER].prefilter[bits % FT_LINE_PREFILTER];
    Publish(subtables, subtables | uint64_t{1} << subtable);
  };
  const bool too_open = std::popcount(open) > kMostOpenBits;
  if (too_open) unfiltered_ |= uint64_t{1} << subtable;
  Publish(header_.unfiltered, subtables_[0].size() - 1 <= kFewSubtables ? UINT64_MAX : unfiltered_);
  if (too_open) return;
  for (uint16_t some = open; some != 0; some = (some - 1) & open) mark(value | some);
  mark(value);
}

WholeTable::Line WholeTable::AddRule(const RuleSpec& rule, uint32_t action_class) {
  const uint32_t subtable = AddSubtable(FT_WHOLE_RULES, rule.priority, rule.match.mask, 0);
  matched_ |= rule.match.mask;
  AddToPrefilter(rule.match, subtable);
  const ft_whole_entry entry = Pack(subtable, rule.match.value, 0);
  NoteIfHigher(entry);
  return Link(entry, action_class);
}

WholeTable::Line WholeTable::FindRule(const RuleSpec& rule) const {
  const ft_whole_entry wanted =
      Pack(FindSubtable(FT_WHOLE_RULES, rule.priority, rule.match.mask, 0), rule.match.value, 0);
  Line line = Head(BucketOf(wanted));
  for (; line != 0; line = At(line).next) {
    const ft_whole_entry& entry = At(line);
    if (IsAlive(line) && entry.subtable == wanted.subtable &&
        std::ranges::equal(entry.key, wanted.key)) {
      break;
    }
  }
  return line;
}

WholeTable::Line WholeTable::AddOutcome(const Match& guard, uint32_t action_class, Ttl ttl,
                                        uint32_t first_step) {
  const uint32_t class_mask = ttl == Ttl::kAny ? ~uint32_t{FT_WHOLE_TTL_EXPIRES} : UINT32_MAX;
  const uint32_t subtable = AddSubtable(FT_WHOLE_OUTCOMES, 0, guard.mask, class_mask);
  if (subtable == 0 || entries_.Available() == 0) return 0;
  if (ttl == Ttl::kExpires) action_class |= FT_WHOLE_TTL_EXPIRES;
  return Link(Pack(subtable, guard.value, action_class), first_step);
}

ft_whole WholeTable::For(PortNumber port) const {
  ft_whole whole;
  whole.generation = next_generation_ - 1;
  whole.port_number = htons(Raw(port));
  whole.table = place_;
  return whole;
}

ft_shortcut WholeTable::Shortcut(Line outcome) const {
  const ft_whole_entry& entry = At(outcome);
  const ft_whole_subtable& subtable = header_.subtables[entry.subtable];
  const bool by_first_word_and_class =
      subtable.words[1] == FT_WHOLE_CLASS_WORD && (subtable.mask[1] & FT_WHOLE_TTL_EXPIRES) == 0;
  FlowKey untagged;
  untagged.words[0] = entry.key[0];
  untagged.eth_type = htons(ETH_P_IP);
  std::ranges::fill(untagged.vlan_tci, 0);
  ft_shortcut shortcut = {};
  if (address_index_.Exists() && by_first_word_and_class &&
      entry.key[1] == header_.address_index.action_class &&
      (untagged.words[0] & subtable.mask[0]) == entry.key[0]) {
    shortcut.line = outcome;
    shortcut.table = place_;
  }
  return shortcut;
}

}  // namespace flowtier
