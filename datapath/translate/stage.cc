#include "datapath/translate/stage.h"

#include <algorithm>
#include <cstring>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "datapath/base/mutex.h"

namespace flowtier {
namespace {

absl::string_view BytesOf(const ft_operation& operation) {
  return {reinterpret_cast<const char*>(&operation), sizeof(operation)};
}

absl::string_view BytesOf(const std::vector<ft_candidate>& candidates) {
  return {reinterpret_cast<const char*>(candidates.data()),
          candidates.size() * sizeof(ft_candidate)};
}

// The stages that exist.
class StageTable {
 public:
  StagePtr Intern(FrozenTranslation frozen) {
    const MutexLock lock(mutex_);
    if (const auto found = stages_.find(&frozen); found != stages_.end()) {
      if (StagePtr stage = found->second.lock()) return stage;
      stages_.erase(found);  // Its last holder is about to.
    }
    last_id_ = std::max(last_id_ + 1, 1U);
    const StagePtr stage(new Stage{std::move(frozen), last_id_}, [this](const Stage* dead) {
      Forget(dead);
      delete dead;
    });
    stages_.emplace(stage.get(), stage);
    return stage;
  }

 private:
  struct ByValue {
    size_t operator()(const FrozenTranslation* it) const {
      const TranslationContext::Headers& now = it->context.now;
      size_t hash = absl::HashOf(it->in_port, BytesOf(it->operation), now.actual, now.metadata,
                                 it->place.rule);
      for (const Deferred& deferred : it->deferred) hash = absl::HashOf(hash, deferred.place.rule);
      for (const Step& step : it->context.steps) hash = absl::HashOf(hash, step.port);
      return hash;
    }
    bool operator()(const FrozenTranslation* a, const FrozenTranslation* b) const {
      return *a == *b;
    }
  };

  void Forget(const Stage* stage) {
    const MutexLock lock(mutex_);
    const auto found = stages_.find(stage);
    if (found != stages_.end() && found->first == stage) stages_.erase(found);
  }

  Mutex mutex_;
  absl::flat_hash_map<const FrozenTranslation*, std::weak_ptr<const Stage>, ByValue, ByValue>
      stages_ ABSL_GUARDED_BY(mutex_);
  uint32_t last_id_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace

bool FrozenTranslation::operator==(const FrozenTranslation& other) const {
  const auto parts = [](const FrozenTranslation& it) {
    return std::tie(it.in_port, it.eth_type, it.subject, it.place, it.context, it.deferred,
                    it.drop_reason, it.lost_copies, it.mirrored);
  };
  return BytesOf(operation) == BytesOf(other.operation) &&
         BytesOf(candidates) == BytesOf(other.candidates) && parts(*this) == parts(other);
}

StagePtr Stage::Intern(FrozenTranslation frozen) {
  static auto* const kTable = new StageTable;
  return kTable->Intern(std::move(frozen));
}

ft_operation MakeOperation(ft_operation_kind kind) {
  ft_operation operation;
  std::memset(&operation, 0, sizeof(operation));
  operation.kind = kind;
  return operation;
}

}  // namespace flowtier
