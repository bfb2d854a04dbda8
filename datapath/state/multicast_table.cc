#include "datapath/state/multicast_table.h"

#include <algorithm>

namespace flowtier {
namespace {

// The top bit sets it apart from a connection's.
DependencyKey KeyOfGroup(const MulticastGroup& group) {
  const absl::uint128 address = group.address.Value();
  uint64_t hash = ft_mix(group.bridge, group.vlan << 1 | (group.address.IsIpv4() ? 1 : 0));
  hash = ft_mix(ft_mix(hash, absl::Uint128High64(address)), absl::Uint128Low64(address));
  return hash | uint64_t{1} << 63;
}

}  // namespace

MulticastTable::MulticastTable(MappedFile file, Changes& changes, absl::Time now)
    : changes_(changes), file_(std::move(file)) {
  for (void* record : file_.TakeInherited()) {
    auto& entry = *static_cast<Membership*>(record);
    entry.heard_ms = absl::ToUnixMillis(now);
    Index(entry);
  }
}

void MulticastTable::Join(const MulticastGroup& group, PortId port, uint64_t host, absl::Time now) {
  const MutexLock lock(mutex_);
  Membership* entry = Find(group, port, host);
  const bool is_full = entry == nullptr && sizes_[port] >= kMostForPort;
  const MulticastGroup joined = is_full ? group.All() : group;
  if (is_full) entry = Find(joined, port, host = kNoHost);
  if (entry == nullptr && (entry = static_cast<Membership*>(file_.Allocate())) != nullptr) {
    *entry = {.bridge = joined.bridge, .host = host, .vlan = joined.vlan, .port = port};
    joined.address.ToWords(entry->address);
    OrderStores();
    entry->dependency_key = KeyOfGroup(joined);
    Index(*entry);
    changes_.Announce(entry->dependency_key);
  }
  if (entry != nullptr) entry->heard_ms = absl::ToUnixMillis(now);
}

// Another host on its port may have kept quiet on hearing its reports, until the querier asks.
void MulticastTable::Leave(const MulticastGroup& group, PortId port, uint64_t host,
                           absl::Time now) {
  constexpr absl::Duration kForLastMember = absl::Seconds(3);
  const MutexLock lock(mutex_);
  Membership* entry = Find(group, port, host);
  if (entry == nullptr) return;
  if (!HasQuerier(group)) return Remove(*entry);
  entry->heard_ms = std::min(entry->heard_ms, absl::ToUnixMillis(now - kAgeing + kForLastMember));
}

Dependency MulticastTable::Find(const MulticastGroup& group, std::vector<PortId>& ports) {
  const DependencyKey key = KeyOfGroup(group);
  const MutexLock lock(mutex_);
  if (const auto members = groups_.find(key); members != groups_.end()) {
    for (const auto& [member, entry] : members->second) ports.push_back(member.first);
  }
  return changes_.DependOn(Dependency::Kind::kMulticast, key, nullptr);
}

void MulticastTable::RemoveIf(absl::FunctionRef<bool(const Membership&)> unwanted) {
  const MutexLock lock(mutex_);
  for (Membership* entry : Entries()) {
    if (unwanted(*entry)) Remove(*entry);
  }
}

void MulticastTable::Expire(absl::Time now) {
  const MutexLock lock(mutex_);
  for (Membership* entry : Entries()) {
    if (!HasQuerier(entry->Group())) {
      entry->heard_ms = absl::ToUnixMillis(now);
    } else if (entry->heard_ms <= absl::ToUnixMillis(now - kAgeing)) {
      Remove(*entry);
    }
  }
}

std::vector<Membership> MulticastTable::List() {
  const MutexLock lock(mutex_);
  std::vector<Membership> entries;
  for (const Membership* entry : Entries()) entries.push_back(*entry);
  return entries;
}

Membership* MulticastTable::Find(const MulticastGroup& group, PortId port, uint64_t host) {
  const auto members = groups_.find(KeyOfGroup(group));
  if (members == groups_.end()) return nullptr;
  const auto member = members->second.find({port, host});
  return member != members->second.end() ? member->second : nullptr;
}

bool MulticastTable::HasQuerier(const MulticastGroup& group) {
  const auto all = groups_.find(KeyOfGroup(group.All()));
  return all != groups_.end() && std::ranges::any_of(all->second, [](const auto& member) {
           return member.first.second != kNoHost;
         });
}

void MulticastTable::Index(Membership& entry) {
  groups_[entry.dependency_key][{entry.port, entry.host}] = &entry;
  ++sizes_[entry.port];
}

void MulticastTable::Remove(Membership& entry) {
  Members& members = groups_[entry.dependency_key];
  members.erase({entry.port, entry.host});
  if (members.empty()) groups_.erase(entry.dependency_key);
  --sizes_[entry.port];
  changes_.Announce(entry.dependency_key);
  file_.Free(&entry);
}

std::vector<Membership*> MulticastTable::Entries() {
  std::vector<Membership*> entries;
  for (const auto& [key, members] : groups_) {
    for (const auto& [member, entry] : members) entries.push_back(entry);
  }
  return entries;
}

}  // namespace flowtier
