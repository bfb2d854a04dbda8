// Copy-on-write containers, from which immutable snapshots of large rule sets are built.
//
// A copy shares its contents with the original until it is changed, and then duplicates only the
// parts that the change touches. Any thread may read a value while one thread changes a copy of
// it, provided that the original outlives the change.

#ifndef FLOWTIER_DATAPATH_CLASSIFIER_COW_H_
#define FLOWTIER_DATAPATH_CLASSIFIER_COW_H_

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace flowtier {

// Null until first changed.
template <typename T>
class Cow {
 public:
  explicit operator bool() const { return value_ != nullptr; }
  const T* Get() const { return value_.get(); }
  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }

  T& Mutable() {
    if (value_ == nullptr) {
      value_ = std::make_shared<T>();
    } else if (value_.use_count() > 1) {
      value_ = std::make_shared<T>(*value_);
    }
    return *value_;
  }

 private:
  std::shared_ptr<T> value_;
};

// A map keyed by well-mixed hashes. It is split into shards of about a thousand entries, so that
// changing a copy of a million-entry map duplicates one shard and a thousand pointers.
template <typename Value>
class CowHashMap {
 public:
  bool Empty() const { return size_ == 0; }
  size_t Size() const { return size_; }

  const Value* Find(uint64_t hash) const {
    const Cow<Shard>& shard = shards_[Index(hash)];
    if (!shard) return nullptr;
    const auto found = shard->find(hash);
    return found == shard->end() ? nullptr : &found->second;
  }

  // Adds a default value if there is none.
  Value& operator[](uint64_t hash) {
    if (size_ >= shards_.size() * kShardEntries) Grow();
    const auto [entry, added] = shards_[Index(hash)].Mutable().try_emplace(hash);
    size_ += added;
    return entry->second;
  }

  void Erase(uint64_t hash) { size_ -= shards_[Index(hash)].Mutable().erase(hash); }

  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const Cow<Shard>& shard : shards_) {
      if (!shard) continue;
      for (const auto& [hash, value] : *shard) visit(hash, value);
    }
  }

 private:
  struct Identity {
    size_t operator()(uint64_t hash) const { return hash; }
  };
  using Shard = absl::flat_hash_map<uint64_t, Value, Identity>;
  static constexpr size_t kShardEntries = 1536;

  // From high bits, since a shard uses the low ones.
  size_t Index(uint64_t hash) const { return (hash >> 40) & (shards_.size() - 1); }

  void Grow() {
    CowHashMap grown;
    grown.shards_.resize(2 * shards_.size());
    for (Cow<Shard>& shard : grown.shards_) shard.Mutable().reserve(kShardEntries / 2);
    for (Cow<Shard>& shard : shards_) {
      for (auto& [hash, value] : shard.Mutable()) grown[hash] = std::move(value);
    }
    *this = std::move(grown);
  }

  std::vector<Cow<Shard>> shards_{1};
  size_t size_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CLASSIFIER_COW_H_
