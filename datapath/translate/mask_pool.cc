#include "datapath/translate/mask_pool.h"

#include <algorithm>
#include <array>
#include <bit>

#include "datapath/model/field.h"
#include "datapath/translate/stage.h"

namespace flowtier {
namespace {

// The first few masks are exactly as needed. Later ones are rounded so that more flows can share
// them, to whole bytes and then to whole fields, and the last place is kept for one that fits all.
constexpr size_t kExactMasks = 8;
constexpr size_t kSpareMasks = 6;
constexpr size_t kByteMasks = 12;
constexpr size_t kFieldMasks = FT_MAX_MASKS - 1;

FlowKey WholeBytes(const FlowKey& mask) {
  auto bytes = std::bit_cast<std::array<uint8_t, sizeof(FlowKey)>>(mask);
  for (uint8_t& byte : bytes) byte = byte != 0 ? 0xff : 0;
  return std::bit_cast<FlowKey>(bytes);
}

FlowKey WholeFields(FlowKey mask) {
  for (const FieldInfo& field : HeaderFields()) {
    if (field.Get(mask) != 0) mask |= field.Mask();
  }
  return mask;
}

FlowKey NewMask(const FlowKey& needed, size_t in_use) {
  if (in_use < kExactMasks) return needed;
  if (in_use < kByteMasks) return WholeBytes(needed);
  if (in_use < kFieldMasks) return WholeFields(needed);
  return ~FlowKey();
}

}  // namespace

std::shared_ptr<const FlowKey> MaskSet::Choose(const FlowKey& needed, bool keep) {
  const MutexLock lock(mutex_);
  std::erase_if(masks_, [](const auto& mask) { return mask.expired(); });

  std::shared_ptr<const FlowKey> best;
  for (const auto& weak : masks_) {
    std::shared_ptr<const FlowKey> mask = weak.lock();
    if (mask == nullptr || !mask->Covers(needed)) continue;
    if (*mask == needed) return mask;
    if (best == nullptr || mask->CountBits() < best->CountBits()) best = std::move(mask);
  }
  const FlowKey fresh = NewMask(needed, masks_.size());
  if (best == nullptr || fresh.CountBits() < best->CountBits()) {
    best = std::make_shared<const FlowKey>(fresh);
    if (keep) masks_.push_back(best);
  }
  return best;
}

std::shared_ptr<const FlowKey> MaskSet::Spare(const FlowKey& mask) {
  return Exactly(mask, kSpareMasks - 1);
}

bool MaskSet::CouldSpare(const FlowKey& mask, const FlowKey& bits) {
  const MutexLock lock(mutex_);
  if (masks_.size() < kSpareMasks) return true;
  size_t others = 0;
  for (const auto& weak : masks_) {
    const auto held = weak.lock();
    if (held != nullptr && held->Agrees(mask, bits)) return true;
    others += held != nullptr && *held != ~FlowKey();
  }
  return others < kSpareMasks;
}

std::shared_ptr<const FlowKey> MaskSet::Restore(const FlowKey& mask) {
  return Exactly(mask, mask == ~FlowKey() ? kFieldMasks : kFieldMasks - 1);
}

// The mask that fits all does not count among the others, since its place is always kept.
std::shared_ptr<const FlowKey> MaskSet::Exactly(const FlowKey& mask, size_t most_others) {
  const MutexLock lock(mutex_);
  std::erase_if(masks_, [](const auto& weak) { return weak.expired(); });
  size_t others = 0;
  for (const auto& weak : masks_) {
    auto held = weak.lock();
    if (held != nullptr && *held == mask) return held;
    others += held != nullptr && *held != ~FlowKey();
  }
  if (others > most_others) return nullptr;
  auto fresh = std::make_shared<const FlowKey>(mask);
  masks_.push_back(fresh);
  return fresh;
}

std::vector<std::shared_ptr<const FlowKey>> MaskSet::InUse() {
  const MutexLock lock(mutex_);
  std::vector<std::shared_ptr<const FlowKey>> held;
  for (const auto& weak : masks_) {
    if (auto mask = weak.lock()) held.push_back(std::move(mask));
  }
  return held;
}

MaskSet& MaskPool::Of(PortId port, const Stage* stage) {
  return stage != nullptr ? stage->Masks() : ports_[Raw(port)];
}

}  // namespace flowtier
