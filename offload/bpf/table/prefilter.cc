#include "offload/bpf/table/prefilter.h"

#include <algorithm>
#include <cmath>

namespace flowtier {
namespace {

// An entry is added once for each value that those could have.
constexpr int kMostOpenBits = 8;
constexpr double kCellsPerMark = 4;

struct Estimate {
  FlowKey mask;
  double marks = 0;
  double probes_saved = 0;  // For each packet.
};

// It takes the packets to be spread like the entries, and those evenly over the bits that vary.
Estimate Assess(const FlowKey& mask, const FlowKey& varying,
                absl::Span<const std::unique_ptr<Subtable>> subtables, double entries) {
  Estimate estimate = {mask};
  const double values = std::exp2((mask & varying).CountBits());
  double going_on = entries;
  for (const auto& subtable : subtables) {
    going_on -= subtable->Size();
    const int open = (mask & ~subtable->Shape().mask).CountBits();
    if (open > kMostOpenBits) continue;
    const double marks = std::ldexp(subtable->Size(), open);
    estimate.marks += values * -std::expm1(-marks / values);
    estimate.probes_saved += going_on / entries * std::exp(-marks / values);
  }
  return estimate;
}

}  // namespace

// The masks to choose from are what each subtable has in common with each other, and with all.
std::optional<Prefilter> Prefilter::Create(const TableMemory& memory,
                                           absl::Span<const std::unique_ptr<Subtable>> subtables) {
  constexpr double kOwnCost = 0.8;  // In probes.
  constexpr size_t kMostToPair = 16;
  FlowKey varying;
  double entries = 0;
  for (const auto& subtable : subtables) {
    varying |= subtable->Varying();
    entries += subtable->Size();
  }
  Estimate best = {.probes_saved = kOwnCost};
  const auto consider = [&](const FlowKey& bits) {
    const Estimate estimate = Assess(WordsWithAny(bits, varying), varying, subtables, entries);
    if (estimate.marks <= 2 * entries && estimate.probes_saved > best.probes_saved) best = estimate;
  };
  FlowKey of_all = ~FlowKey();
  for (size_t i = 0; i < subtables.size(); ++i) {
    const FlowKey& mask = subtables[i]->Shape().mask;
    consider(of_all &= mask);
    for (size_t j = i; j < (subtables.size() <= kMostToPair ? subtables.size() : i + 1); ++j) {
      consider(mask & subtables[j]->Shape().mask);
    }
  }
  if (!best.mask.Any()) return std::nullopt;

  const uint32_t words = std::ceil(kCellsPerMark * best.marks / 2);
  const absl::StatusOr<Arena::Block> block = memory.arena.Allocate(words);
  if (!block.ok()) return std::nullopt;
  Prefilter prefilter(memory, best.mask);
  prefilter.block_ = *block;
  return prefilter;
}

uint16_t Prefilter::BitOf(const Subtable& subtable) const {
  const bool too_open = (mask_ & ~subtable.Shape().mask).CountBits() > kMostOpenBits;
  return too_open ? 0 : 1 << subtable.Number() % 16;
}

uint32_t Prefilter::MarksForEach(const Subtable& subtable) const {
  return 1U << std::min((mask_ & ~subtable.Shape().mask).CountBits(), kMostOpenBits);
}

void Prefilter::Add(const Subtable& subtable, const FlowKey& key) const {
  const uint16_t bit = BitOf(subtable);
  if (bit == 0) return;
  const FlowKey open = mask_ & ~subtable.Shape().mask;
  // Counts through the open bits, with a carry from word to word.
  FlowKey some;
  do {
    const uint64_t hash = HashTerms(key | some, terms_, memory_->seed);
    const uint32_t index = ft_bucket(hash >> 32, 2 * block_.words);
    uint16_t& cell = (&memory_->arena.At<uint16_t>(block_.address + index / 2))[index % 2];
    Publish(cell, cell | bit);
    for (int i = 0; i < FT_KEY_WORDS; ++i) {
      some.words[i] = (some.words[i] - open.words[i]) & open.words[i];
      if (some.words[i] != 0) break;
    }
  } while (some.Any());
}

ft_prefilter Prefilter::Describe(absl::Span<const ft_subtable> subtables) const {
  ft_prefilter shared = {block_.address, 2 * block_.words, terms_};
  const auto* start = std::ranges::find_if(subtables, std::identity(), &ft_subtable::prefilter_bit);
  for (int half = 0; half < 2; ++half) {
    for (int byte = 0; byte <= UINT8_MAX; ++byte) {
      const auto is_candidate = [cell = byte << 8 * half](const ft_subtable& subtable) {
        return (subtable.prefilter_bit & ~cell) == 0;
      };
      shared.first_candidate[half][byte] =
          std::find_if(start, subtables.end(), is_candidate) - subtables.begin();
    }
  }
  return shared;
}

}  // namespace flowtier
