#include "offload/bpf/table/slot_layout.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "offload/bpf/base/shared_memory.h"

namespace flowtier {
namespace {

using KeyTerms = std::array<uint32_t, FT_KEY_TERMS>;

uint32_t TermOf(const FlowKey& key, const ft_terms& terms, int i) {
  uint32_t word;
  std::memcpy(&word, reinterpret_cast<const char*>(&key) + terms.offsets[i], sizeof(word));
  return word & terms.masks[i];
}

}  // namespace

FlowKey WordsWithAny(const FlowKey& mask, const FlowKey& varying) {
  auto words = std::bit_cast<KeyTerms>(varying & mask);
  for (uint32_t& word : words) word = word != 0 ? UINT32_MAX : 0;
  return mask & std::bit_cast<FlowKey>(words);
}

ft_terms TermsOf(const FlowKey& mask) {
  ft_terms terms = {};
  for (uint8_t offset = 0; const uint32_t word : std::bit_cast<KeyTerms>(mask)) {
    if (word != 0) {
      terms.offsets[terms.count] = offset;
      terms.masks[terms.count++] = word;
    }
    offset += sizeof(word);
  }
  terms.count = std::max<uint8_t>(terms.count, 1);
  return terms;
}

uint64_t HashTerms(const FlowKey& key, const ft_terms& terms, uint64_t seed) {
  for (int i = 0; i < terms.count; ++i) seed = ft_hash_term(seed, TermOf(key, terms, i));
  return ft_end_hash(seed);
}

SlotLayout::SlotLayout(const FlowKey& mask, const TableEntry& entry)
    : mask_(mask), common_(mask), example_(entry) {
  Measure();
}

bool SlotLayout::Fits(const TableEntry& entry) const {
  return Admits(entry.key) && (example_.value == 0 || example_.value == entry.value) &&
         entry.data_words <= example_.data_words;
}

SlotLayout SlotLayout::Widened(const TableEntry& entry) const {
  SlotLayout wider = *this;
  wider.common_ &= ~WordsWithAny(mask_, entry.key ^ example_.key);
  if (entry.value != example_.value) wider.example_.value = 0;
  wider.example_.data_words = std::max(example_.data_words, entry.data_words);
  wider.Measure();
  return wider;
}

void SlotLayout::Measure() {
  example_.key &= common_;
  terms_ = TermsOf(mask_ & ~common_);
  slot_words_ = example_.data_words + 1 + terms_.count + (example_.value == 0 ? 1 : 0);
  bucket_words_ = (FT_CONTROL_WORDS + slot_words_ <= FT_LINE_WORDS ? 1 : 2) * FT_LINE_WORDS;
  slots_ = (bucket_words_ - FT_CONTROL_WORDS) / slot_words_;
  static_assert((int{FT_LINE_WORDS} - FT_CONTROL_WORDS) / 2 <= FT_MOST_SLOTS);
}

void SlotLayout::Write(const TableEntry& entry, uint32_t* slot) const {
  std::reverse_copy(entry.data.begin(), entry.data.begin() + example_.data_words,
                    slot - example_.data_words);
  for (int i = 0; i < terms_.count; ++i) slot[1 + i] = TermOf(entry.key, terms_, i);
  WriteValue(entry.value, slot);
}

void SlotLayout::WriteValue(uint32_t value, uint32_t* slot) const {
  if (example_.value == 0) Publish(slot[1 + terms_.count], value);
}

TableEntry SlotLayout::Read(const uint32_t* slot) const {
  TableEntry entry = example_;
  std::reverse_copy(slot - example_.data_words, slot, entry.data.begin());
  auto words = std::bit_cast<KeyTerms>(entry.key);
  for (int i = 0; i < terms_.count; ++i) words[terms_.offsets[i] / sizeof(uint32_t)] |= slot[1 + i];
  entry.key = std::bit_cast<FlowKey>(words);
  if (entry.value == 0) entry.value = slot[1 + terms_.count];
  return entry;
}

bool SlotLayout::HasKey(const FlowKey& key, const uint32_t* slot) const {
  for (int i = 0; i < terms_.count; ++i) {
    if (slot[1 + i] != TermOf(key, terms_, i)) return false;
  }
  return true;
}

ft_subtable SlotLayout::Describe() const {
  ft_subtable subtable = {.value = example_.value, .bucket_mask = -bucket_words_, .terms = terms_};
  for (uint32_t i = 0; i < slots_; ++i)
    subtable.slot_offsets |= SlotOffset(i) * sizeof(uint32_t) << (49 - 8 * i);
  for (int i = 0; i < FT_KEY_WORDS; ++i) {
    if (common_.words[i] == 0) continue;
    subtable.common_offsets[subtable.common_count] = i * sizeof(uint64_t);
    subtable.common[subtable.common_count++] = {common_.words[i], example_.key.words[i]};
  }
  return subtable;
}

}  // namespace flowtier
