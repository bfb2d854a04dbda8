#include "controller/export/talkers.h"

#include <algorithm>

namespace flowtier {

void Talkers::Add(const Sample& sample, uint64_t packets) {
  constexpr size_t kMostAddresses = 1 << 18;
  if (!sample.Source()) return;
  // A scan must not take all the memory, nor hide those that begin to talk after it.
  if (talkers_.size() >= kMostAddresses) {
    const std::vector<Talker> kept = Top(kMostAddresses / 2);
    talkers_.clear();
    for (const Talker& talker : kept) talkers_[talker.address] = talker;
  }
  const auto of = [&](IpAddress address) -> Talker& {
    return talkers_.try_emplace(address, Talker{address}).first->second;
  };
  const Counts counts = {packets, packets * sample.length};
  of(*sample.Source()).sent += counts;
  of(*sample.Destination()).received += counts;
}

std::vector<Talker> Talkers::Top(size_t count) const {
  std::vector<Talker> top;
  top.reserve(talkers_.size());
  for (const auto& [address, talker] : talkers_) top.push_back(talker);
  count = std::min(count, top.size());
  std::ranges::partial_sort(top, top.begin() + count, std::greater(), [](const Talker& talker) {
    return std::pair(talker.sent.bytes + talker.received.bytes, talker.sent.bytes);
  });
  top.resize(count);
  return top;
}

}  // namespace flowtier
