// SlotLayout: what a subtable's slots have of an entry, which is only what its entries differ in.

#ifndef FLOWTIER_OFFLOAD_BPF_TABLE_SLOT_LAYOUT_H_
#define FLOWTIER_OFFLOAD_BPF_TABLE_SLOT_LAYOUT_H_

#include <array>
#include <cstdint>

#include "bpf/table/layout.h"
#include "datapath/model/key.h"

namespace flowtier {

// What a search finds.
struct TableEntry {
  FlowKey key;         // Masked.
  uint32_t value = 0;  // Never zero.
  int data_words = 0;
  std::array<uint32_t, FT_DATA_WORDS> data{};
};

// Those bits of `mask` that are in a 32-bit word with some bit of `varying`.
FlowKey WordsWithAny(const FlowKey& mask, const FlowKey& varying);

ft_terms TermsOf(const FlowKey& mask);
// The same as in bpf/table/search.h.
uint64_t HashTerms(const FlowKey& key, const ft_terms& terms, uint64_t seed);

class SlotLayout {
 public:
  // The narrowest one for this entry.
  SlotLayout(const FlowKey& mask, const TableEntry& entry);

  bool Fits(const TableEntry& entry) const;
  // One that fits this entry too.
  SlotLayout Widened(const TableEntry& entry) const;

  uint32_t BucketWords() const { return bucket_words_; }
  uint32_t Slots() const { return slots_; }  // In a bucket.
  uint32_t SlotOffset(uint32_t index) const {
    return FT_CONTROL_WORDS + index * slot_words_ + example_.data_words;
  }
  uint32_t IndexAt(uint32_t offset) const { return (offset - FT_CONTROL_WORDS) / slot_words_; }
  const ft_terms& Terms() const { return terms_; }

  // These take a slot's counter, and leave that alone.
  void Write(const TableEntry& entry, uint32_t* slot) const;
  void WriteValue(uint32_t value, uint32_t* slot) const;
  TableEntry Read(const uint32_t* slot) const;
  bool HasKey(const FlowKey& key, const uint32_t* slot) const;

  // Whether a slot could have this key.
  bool Admits(const FlowKey& key) const { return key.Agrees(example_.key, common_); }

  // All but its buckets and its bit of the prefilter.
  ft_subtable Describe() const;

 private:
  void Measure();

  FlowKey mask_;
  FlowKey common_;      // Of the mask: the words that no slot has.
  TableEntry example_;  // Their bits, the entries' value or zero, and the most data.
  ft_terms terms_;
  uint32_t slot_words_;
  uint32_t bucket_words_;
  uint32_t slots_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_TABLE_SLOT_LAYOUT_H_
