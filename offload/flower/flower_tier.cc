#include "offload/flower/flower_tier.h"

#include <random>

#include "spdlog/spdlog.h"

namespace flowtier {

Counts FlowerTier::FilterEntry::Harvest() {
  const Counts total = filter_->counts.Read();
  Counts fresh = total - std::exchange(harvested_, total);
  fresh.bytes += fresh.packets * uncounted_bytes;
  return fresh;
}

void FlowerTier::FilterEntry::Withdraw() {
  tier_.entries_.erase(filter_.get());
  tier_.installer_.Remove(filter_);
  tier_.OnWithdrawn(*this);
}

// Handles are also the indices of actions, which all of a namespace shares, so they start anywhere.
FlowerTier::FlowerTier(const FlowerParts& parts, TcSocket socket, bool hardware)
    : parts_(parts),
      installer_(std::move(socket), hardware, parts.owner, parts.news),
      next_handle_(std::random_device()()) {}

std::unique_ptr<FlowerTier::FilterEntry> FlowerTier::Add(const FlowPtr& flow, uint32_t chain,
                                                         uint16_t priority) {
  auto filter = std::make_shared<Filter>();
  filter->list = {parts_.ports.at(flow->InPort()).ifindex, chain, priority};
  filter->handle = kFlowHandleMark | next_handle_++ % kFlowHandleMark;
  filter->request = AddFlowRequest(*flow, parts_.ports, filter->list, filter->handle);
  auto entry = std::make_unique<FilterEntry>(*this, flow, filter);
  entries_[filter.get()] = entry.get();
  installer_.Add(std::move(filter));
  return entry;
}

void FlowerTier::Poll(absl::Time now) {
  size_t lost = 0;
  for (const auto& [filter, event, refusal] : installer_.TakeReports()) {
    const auto found = entries_.find(filter.get());
    if (found == entries_.end()) continue;
    FilterEntry& entry = *found->second;
    if (entry.outcome && !entry.outcome->ok()) continue;
    if (event == Installer::Report::Event::kRefused) {
      OnRefused(entry, refusal, now);
    } else if (event == Installer::Report::Event::kLost) {
      entry.outcome = absl::AbortedError("its filter was removed from outside");
      ++lost;
    } else {
      entry.added = true;
      entry.since = now;
      OnAdded(entry, event == Installer::Report::Event::kAdded);
    }
  }
  if (lost > 0)
    spdlog::warn("{} filters of the {} tier were removed from outside", lost, TierName(Kind()));
}

}  // namespace flowtier
