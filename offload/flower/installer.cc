#include "offload/flower/installer.h"

#include <linux/pkt_cls.h>

#include <algorithm>
#include <functional>

#include "absl/strings/match.h"

namespace flowtier {
namespace {

// A deleted filter lets go of its counter after a grace period.
constexpr std::chrono::milliseconds kBetweenSettlings{50};

// The filter, its priority, its qdisc or its device is not there.
// EINVAL also comes from older kernels, with the filter still in place, if it is too large to echo.
bool IsGone(const TcResult& result) {
  if (result.error == EINVAL) return !absl::StrContains(result.words, "notification");
  return result.error == ENOENT || result.error == ENODEV;
}

std::vector<std::string> RequestsFor(const std::vector<FilterPtr>& filters, auto make) {
  std::vector<std::string> requests;
  requests.reserve(filters.size());
  for (const FilterPtr& filter : filters) requests.push_back(make(*filter));
  return requests;
}

}  // namespace

Installer::Installer(TcSocket socket, bool hardware, uint64_t owner, const Doorbell& news)
    : hardware_(hardware), owner_(owner), news_(news), socket_(std::move(socket)) {}

absl::flat_hash_set<const Filter*> Installer::Start(absl::Span<const FilterPtr> inherited,
                                                    absl::Span<const FilterList> lists) {
  absl::flat_hash_set<uint32_t> known;
  for (const FilterPtr& filter : inherited) {
    installed_[filter->list][filter->handle] = filter;
    known.insert(filter->handle);
    if (!hardware_) counters_.insert(filter.get());
  }
  absl::flat_hash_set<const Filter*> in_place;
  for (const FilterList& list : lists) {
    const auto ours = installed_.find(list);
    socket_.SendOne(DumpFlowsRequest(list), [&](size_t, const nlmsghdr* message) {
      const FilterReply reply = ParseFilter(message);
      if (ours != installed_.end() && ours->second.contains(reply.handle)) {
        if (!hardware_ || reply.in_hardware) in_place.insert(ours->second[reply.handle].get());
      } else if ((reply.handle & kFlowHandleMark) != 0) {
        Filter& stray = *undeleted_.emplace_back(std::make_shared<Filter>());
        stray.list = list;
        stray.handle = reply.handle;
      }
    });
  }
  DeleteAll({});
  for (const uint32_t index : hardware_ ? std::vector<uint32_t>() : ListCounters(socket_, owner_)) {
    if (known.contains(index)) continue;
    settling_.push_back(std::make_shared<Filter>());
    settling_.back()->handle = index;
  }
  thread_ = std::jthread(std::bind_front(&Installer::Run, this));
  return in_place;
}

void Installer::Add(FilterPtr filter) {
  const MutexLock lock(mutex_);
  to_add_.push_back(std::move(filter));
  if (to_add_.size() == 1) changed_.notify_all();
}

void Installer::Remove(FilterPtr filter) {
  filter->removed = true;
  const MutexLock lock(mutex_);
  to_delete_.push_back(std::move(filter));
  ++removals_asked_;
  settled_ = false;
  if (to_delete_.size() == 1) changed_.notify_all();
}

std::vector<Installer::Report> Installer::TakeReports() {
  const MutexLock lock(mutex_);
  return std::exchange(reports_, {});
}

void Installer::Tell(Report report) {
  const MutexLock lock(mutex_);
  reports_.push_back(std::move(report));
  if (reports_.size() == 1) news_.Ring();
}

size_t Installer::Backlog() const {
  const MutexLock lock(mutex_);
  return to_add_.size();
}

void Installer::Read(bool wait) {
  const MutexLock lock(mutex_);
  const uint64_t ticket = ++reads_asked_;
  changed_.notify_all();
  if (!wait || (hardware_ && (busy_ || !to_delete_.empty()))) return;
  changed_.wait(mutex_,
                [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return reads_done_ >= ticket; });
}

void Installer::InsistOnRemovals() {
  const MutexLock lock(mutex_);
  removals_needed_ = removals_asked_;
}

absl::Status Installer::AwaitRemovals() {
  const MutexLock lock(mutex_);
  const uint64_t ticket = removals_needed_;
  changed_.wait(mutex_,
                [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return removals_done_ >= ticket; });
  return removal_failure_;
}

void Installer::AwaitSettling() {
  const MutexLock lock(mutex_);
  // Somebody may have bound a filter of their own to a counter.
  changed_.wait_for(mutex_, std::chrono::seconds(10),
                    [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) { return settled_; });
}

void Installer::Run(const std::stop_token& stop) {
  using Clock = std::chrono::steady_clock;
  auto next_settling = Clock::now();
  auto adding_until =
      Clock::now();  // Additions get as long as the last read took, however often asked.
  const auto has_work = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return !to_delete_.empty() || reads_asked_ > reads_done_ || !to_add_.empty();
  };
  const MutexLock lock(mutex_);
  const auto unlocked = [&](bool busy, const auto& work) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    busy_ = busy;
    mutex_.unlock();
    work();
    mutex_.lock();
    busy_ = false;
  };
  while (!stop.stop_requested()) {
    if (!to_delete_.empty()) {
      const uint64_t asked = removals_asked_;
      const std::vector<FilterPtr> filters = std::exchange(to_delete_, {});
      unlocked(true, [&] { DeleteAll(filters); });
      removals_done_ = asked;
    } else if (const uint64_t asked = reads_asked_;
               asked > reads_done_ && (to_add_.empty() || Clock::now() >= adding_until)) {
      const auto start = Clock::now();
      unlocked(false, [&] { ReadAll(); });
      adding_until = Clock::now() + (Clock::now() - start);
      reads_done_ = asked;
    } else if (!to_add_.empty()) {
      // A driver may take long over each, and a deletion must not wait behind many.
      const auto end = to_add_.begin() + std::min(to_add_.size(), hardware_ ? 1 : TcSocket::kBatch);
      std::vector<FilterPtr> filters(to_add_.begin(), end);
      to_add_.erase(to_add_.begin(), end);
      const auto start = Clock::now();
      unlocked(true, [&] { AddAll(filters); });
      NoteInsertions(filters.size(), Clock::now() - start);
    }
    const auto unsettled = [&] { return !settling_.empty() || !undeleted_.empty(); };
    if (unsettled() && Clock::now() >= next_settling) {
      unlocked(false, [&] {
        if (!undeleted_.empty()) DeleteAll({});
        SettleAll();
      });
      next_settling = Clock::now() + kBetweenSettlings;
    }
    settled_ = !unsettled() && to_delete_.empty();
    changed_.notify_all();
    if (!unsettled()) {
      changed_.wait(mutex_, stop, has_work);
    } else {
      changed_.wait_until(mutex_, stop, next_settling, has_work);
    }
  }
}

void Installer::AddAll(std::vector<FilterPtr>& filters) {
  std::erase_if(filters, [](const FilterPtr& filter) { return filter->removed.load(); });
  if (!hardware_) {
    std::vector<uint32_t> indices;
    std::vector<std::string> requests;
    for (const FilterPtr& filter : filters) indices.push_back(filter->handle);
    for (size_t i = 0; i < indices.size(); i += TCA_ACT_MAX_PRIO) {
      requests.push_back(
          AddCountersRequest(absl::MakeSpan(indices).subspan(i, TCA_ACT_MAX_PRIO), owner_));
    }
    const std::vector<TcResult> results = socket_.Send(requests);
    for (size_t i = 0; i < filters.size(); ++i) {
      const TcResult& result = results[i / TCA_ACT_MAX_PRIO];
      if (result.error == 0 || result.error == ENOBUFS) counters_.insert(filters[i].get());
      if (result.error != 0) Tell({std::move(filters[i]), Report::Event::kRefused, result});
    }
    std::erase(filters, nullptr);
  }

  std::vector<FilterReply> replies(filters.size());
  std::vector<TcResult> results =
      socket_.Send(RequestsFor(filters, [](Filter& filter) { return std::move(filter.request); }),
                   [&](size_t i, const nlmsghdr* reply) { replies[i] = ParseFilter(reply); });
  for (size_t i = 0; i < filters.size(); ++i) {
    TcResult& result = results[i];
    // With its answer lost it may be there, and is deleted like any other.
    if (result.error == 0 || result.error == ENOBUFS)
      installed_[filters[i]->list][filters[i]->handle] = filters[i];
    if (result.error == 0 && hardware_ && !replies[i].in_hardware) {
      result.error = replies[i].handle == 0 ? ENOBUFS : kNotInHardware;
      if (result.words.empty()) result.words = "it is not in_hw";
    }
    using enum Report::Event;
    const bool counted = !hardware_ || replies[i].hardware_counts;
    Tell({filters[i],
          result.error != 0 ? kRefused
          : counted         ? kAdded
                            : kAddedWithoutCounters,
          result});
  }
}

// Each second's work counts for about as much as all before it. A batch costs less for each filter,
// and what matters is the rate under load, so a lone filter in software says little.
void Installer::NoteInsertions(size_t count, std::chrono::duration<float> took) {
  if (count == 0) return;
  const float load = hardware_ ? 1 : static_cast<float>(count) / TcSocket::kBatch;
  const float weight = load * std::clamp(took.count(), 0.05F, 1.0F);
  insertion_seconds_ = (1 - weight) * insertion_seconds_ + weight * took.count() / count;
}

void Installer::DeleteAll(const std::vector<FilterPtr>& fresh) {
  std::vector<FilterPtr> present = std::exchange(undeleted_, {});
  const auto settle = [&](const FilterPtr& filter) {
    if (counters_.erase(filter.get()) != 0) {
      settling_.push_back(filter);
    } else {
      filter->settled = true;
    }
  };
  for (const FilterPtr& filter : fresh) {
    const auto list = installed_.find(filter->list);
    if (list == installed_.end() || list->second.erase(filter->handle) == 0) {
      settle(filter);
      continue;
    }
    if (list->second.empty()) installed_.erase(list);
    present.push_back(filter);
  }

  const auto results = socket_.Send(
      RequestsFor(
          present,
          [](const Filter& filter) { return DeleteFlowRequest(filter.list, filter.handle); }),
      [&](size_t i, const nlmsghdr* reply) { Record(*present[i], ParseFilter(reply).counts); });
  absl::Status failure;
  for (size_t i = 0; i < present.size(); ++i) {
    if (results[i].error == 0 || IsGone(results[i])) {
      settle(present[i]);
    } else {
      undeleted_.push_back(present[i]);
      failure.Update(results[i].AsStatus("delete a flower filter"));
    }
  }
  const MutexLock lock(mutex_);
  removal_failure_ = failure;
}

void Installer::ReadAll() {
  for (auto& [list, filters] : installed_) {
    absl::flat_hash_set<uint32_t> seen;
    const TcResult result =
        socket_.SendOne(DumpFlowsRequest(list), [&](size_t, const nlmsghdr* message) {
          const FilterReply reply = ParseFilter(message);
          const auto filter = filters.find(reply.handle);
          if (filter == filters.end()) return;
          Record(*filter->second, reply.counts);
          if (!hardware_ || reply.in_hardware) seen.insert(reply.handle);
        });
    if (result.error != 0 || seen.size() == filters.size()) continue;
    for (const auto& [handle, filter] : filters) {
      if (!seen.contains(handle)) Tell({filter, Report::Event::kLost});
    }
  }
  socket_.Send(
      RequestsFor(settling_, [](const Filter& filter) { return GetCounterRequest(filter.handle); }),
      [&](size_t i, const nlmsghdr* reply) { Record(*settling_[i], ParseCounter(reply)); });
}

void Installer::SettleAll() {
  const auto results = socket_.Send(
      RequestsFor(settling_,
                  [](const Filter& filter) { return DeleteCounterRequest(filter.handle); }),
      [&](size_t i, const nlmsghdr* reply) { Record(*settling_[i], ParseCounter(reply)); });
  for (size_t i = 0; i < results.size(); ++i) {
    settling_[i]->settled = results[i].error != EPERM && results[i].error != ENOBUFS;
  }
  std::erase_if(settling_, [](const FilterPtr& filter) { return filter->settled.load(); });
}

void Installer::Record(Filter& filter, Counts total) {
  const Counts known = filter.counts.Read();
  if (!filter.note || total.packets <= known.packets || total.bytes < known.bytes) return;
  // Deleting a counter gives its last reading, which the kernel then no longer has.
  filter.note->filter.seen = total;
  filter.counts.Add(total - known);
}

}  // namespace flowtier
