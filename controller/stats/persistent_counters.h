// PersistentCounters: totals that outlive the daemon, by key. Changes to them belong to the open
// epoch (durable_counts.h). For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_STATS_PERSISTENT_COUNTERS_H_
#define FLOWTIER_CONTROLLER_STATS_PERSISTENT_COUNTERS_H_

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "datapath/base/mapped_file.h"
#include "datapath/model/drop_reason.h"
#include "datapath/model/types.h"
#include "offload/restart/durable_counts.h"

namespace flowtier {

struct CounterKey {
  // The values are stored.
  enum class Kind : uint8_t {
    kRule = 1,
    kPortReceived,
    kPortSent,
    kDrop,
    kTier,
    kMissesToHost,
    kBpfCounter,      // How far it has been read. These go with a reboot.
    kBpfPortCounter,  // Likewise.
    kPortRefused,
  };

  static constexpr int kIdBits = 56;
  static constexpr uint64_t kIdMask = (uint64_t{1} << kIdBits) - 1;

  static CounterKey OfDrop(DropReason reason) {
    return {Kind::kDrop, StableHash(DropReasonName(reason)) & kIdMask};
  }

  // Never zero.
  uint64_t Packed() const { return static_cast<uint64_t>(kind) << kIdBits | (id & kIdMask); }
  static CounterKey Unpack(uint64_t word) {
    return {static_cast<Kind>(word >> kIdBits), word & kIdMask};
  }

  Kind kind;
  uint64_t id;  // Only the low bits count.
};

class PersistentCounters {
 public:
  // `store` names the rules and ports that the ids are of.
  static absl::StatusOr<PersistentCounters> Open(const std::filesystem::path& path, uint64_t store);

  Counts Get(CounterKey key) const;
  void Set(CounterKey key, Counts counts);
  void Erase(CounterKey key);
  std::vector<uint64_t> Ids(CounterKey::Kind kind) const;

  uint64_t Committed() const { return file_.GetHeader().words[kCommitted]; }
  void Commit() {
    OrderStores();
    ++file_.GetHeader().words[kCommitted];
    OrderStores();
  }

  // The last that the store has confirmed, by which to tell that it has since lost something.
  uint64_t& StoreRevision() { return file_.GetHeader().words[kRevision]; }

  Epochs GetEpochs() const {
    const MappedFile::Header& header = file_.GetHeader();
    return {&header.words[kCommitted], header.nonce ^ header.words[kBoot]};
  }

 private:
  enum HeaderWord : uint8_t { kCommitted, kBoot, kRevision };

  struct Cell {
    uint64_t key;
    DurableCounts counts;
  };

  explicit PersistentCounters(MappedFile file) : file_(std::move(file)) {}

  MappedFile file_;
  absl::flat_hash_map<uint64_t, Cell*> cells_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_STATS_PERSISTENT_COUNTERS_H_
