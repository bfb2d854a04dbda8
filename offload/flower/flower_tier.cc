#include "offload/flower/flower_tier.h"

#include <algorithm>
#include <iterator>
#include <random>

#include "spdlog/spdlog.h"

namespace flowtier {

Counts FlowerTier::FilterEntry::Harvest() {
  Counts fresh = filter_->note.Advance(filter_->counts.Read());
  fresh.bytes += fresh.packets * Noted().uncounted_bytes;
  if (fresh.packets == 0) return fresh;
  Counters& counters = tier_.parts_.counters;
  counters.Decided(tier_.Kind(), fresh.packets);
  if (outer != nullptr) {
    counters.Credit(outer->underlay, outer->verdict,
                    {fresh.packets, fresh.bytes + fresh.packets * outer->header_bytes});
  }
  return fresh;
}

void FlowerTier::FilterEntry::Withdraw() {
  filter_->note->withdrawn = true;
  tier_.installer_.Remove(filter_);
  if (tier_.entries_.erase(filter_.get()) != 0) tier_.OnWithdrawn(*this);
}

// Handles are also the indices of actions, which all of a namespace shares, so they start anywhere.
FlowerTier::FlowerTier(const FlowerParts& parts, TcSocket socket, bool hardware)
    : parts_(parts),
      installer_(std::move(socket), hardware, parts.owner, parts.news),
      next_handle_(std::random_device()()) {}

std::unique_ptr<FlowerTier::FilterEntry> FlowerTier::Add(const FlowPtr& flow) {
  auto filter = std::make_shared<Filter>();
  const FilterList& list = filter->list = ListOf(*flow);
  filter->handle = kFlowHandleMark | next_handle_++ % kFlowHandleMark;
  filter->request = AddFlowRequest(*flow, parts_.ports, list, filter->handle);
  filter->note = parts_.journal.Write(*flow, Kind(), [&](FlowRecord& where) {
    where.filter = {.ifindex = list.ifindex,
                    .chain = list.chain,
                    .priority = list.priority,
                    .handle = filter->handle,
                    .digest = StableHash(filter->request),
                    .uncounted_bytes = UncountedBytes(*flow),
                    .has_counters = true};
  });
  auto entry = std::make_unique<FilterEntry>(*this, flow, filter);
  entries_[filter.get()] = entry.get();
  OnEnrolled(*entry);
  installer_.Add(std::move(filter));
  return entry;
}

// Whether it is the very filter that this daemon would add.
bool FlowerTier::StillRuns(const Filter& filter, const Flow& flow) const {
  const FlowRecord::InFilter& noted = filter.note->filter;
  return Accepts(flow).ok() && filter.list == ListOf(flow) &&
         noted.uncounted_bytes == UncountedBytes(flow) &&
         noted.digest == StableHash(AddFlowRequest(flow, parts_.ports, filter.list, filter.handle));
}

void FlowerTier::AbortOutdatedTunnels() {
  for (const auto& [filter, entry] : entries_) {
    const Flow& flow = *entry->flow;
    const bool tunnelled =
        parts_.ports.at(flow.InPort()).tunnel ||
        std::ranges::any_of(flow.verdict.steps, [](const Step& step) { return bool{step.encap}; });
    if (tunnelled && !StillRuns(*filter, flow))
      entry->outcome = absl::AbortedError("its tunnel has changed");
  }
}

void FlowerTier::Inherit(absl::Span<RecoveredEntry* const> recovered, absl::Time now) {
  std::vector<FilterPtr> filters;
  for (RecoveredEntry* old : recovered) {
    const FlowRecord::InFilter& noted = old->note->filter;
    Filter& filter = *filters.emplace_back(std::make_shared<Filter>());
    filter.list = {noted.ifindex, noted.chain, static_cast<uint16_t>(noted.priority)};
    filter.handle = noted.handle;
    filter.counts.Add(noted.seen);
    filter.note = std::move(old->note);
    next_handle_ =
        filters.size() == 1 ? noted.handle + 1 : std::max(next_handle_, noted.handle + 1);
  }
  std::vector<FilterList> lists;
  absl::flat_hash_set<int> devices = {0};
  for (const auto& [id, port] : parts_.ports) {
    if (!devices.insert(port.ifindex).second) continue;
    std::ranges::copy(ListsOf(port.ifindex), std::back_inserter(lists));
  }
  const absl::flat_hash_set<const Filter*> in_place = installer_.Start(filters, lists);

  for (size_t i = 0; i < filters.size(); ++i) {
    RecoveredEntry& old = *recovered[i];
    old.runs = old.flow != nullptr && in_place.contains(filters[i].get()) &&
               StillRuns(*filters[i], *old.flow);
    auto entry = std::make_unique<FilterEntry>(*this, old.runs ? old.flow : nullptr, filters[i]);
    if (old.runs) {
      entries_[filters[i].get()] = entry.get();
      OnEnrolled(*entry);
      entry->added = true;
      entry->since = now;
      OnAdded(*entry, entry->HasCounters());
    }
    old.entry = std::move(entry);
  }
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
