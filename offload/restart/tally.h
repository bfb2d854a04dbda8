// Tally: counts that outlive the daemon, by key.
//
// Counting a packet takes two steps: add it to some totals, and note that its source has been read
// that far. A kill between them would count it twice or not at all. So all changes belong to an
// epoch, which one store commits, and the next daemon undoes those of an epoch that was left open.
// For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_RESTART_TALLY_H_
#define FLOWTIER_OFFLOAD_RESTART_TALLY_H_

#include <cstdint>
#include <filesystem>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "datapath/base/mapped_file.h"
#include "datapath/model/drop_reason.h"
#include "datapath/model/types.h"

namespace flowtier {

// In a mapped file.
class DurableCounts {
 public:
  Counts Get() const { return now_; }

  void Set(Counts counts, uint64_t epoch) {
    if (epoch_ != epoch) {
      before_ = now_;
      OrderStores();
      epoch_ = epoch;
      OrderStores();
    }
    now_ = counts;
  }

  void UndoAfter(uint64_t committed) {
    if (epoch_ <= committed) return;
    now_ = before_;
    OrderStores();
    epoch_ = committed;
  }

 private:
  uint64_t epoch_ = 0;
  Counts before_;
  Counts now_;
};

class Tally {
 public:
  // The values are stored.
  enum class Kind : uint8_t {
    kRule = 1,
    kPortReceived,
    kPortSent,
    kDrop,
    kTier,
    kMissesToHost,
    kBpfCounter,       // How far it has been read. These go with a reboot.
    kBpfMeteredSends,  // Likewise.
  };
  struct Key {
    static constexpr int kIdBits = 56;
    static constexpr uint64_t kIdMask = (uint64_t{1} << kIdBits) - 1;

    // Never zero.
    uint64_t Packed() const { return static_cast<uint64_t>(kind) << kIdBits | (id & kIdMask); }
    static Key Unpack(uint64_t word) {
      return {static_cast<Kind>(word >> kIdBits), word & kIdMask};
    }

    Kind kind;
    uint64_t id;  // Only the low bits count.
  };

  static Key DropKey(DropReason reason) {
    return {Kind::kDrop, StableHash(DropReasonName(reason)) & Key::kIdMask};
  }

  // `store` names the rules and ports that the ids are of.
  static absl::StatusOr<Tally> Open(const std::filesystem::path& path, uint64_t store);

  Counts Get(Key key) const;
  void Set(Key key, Counts counts);
  void Erase(Key key);
  std::vector<uint64_t> Ids(Kind kind) const;

  uint64_t Committed() const { return file_.GetHeader().words[kCommitted]; }
  void Commit() {
    OrderStores();
    ++file_.GetHeader().words[kCommitted];
    OrderStores();
  }

  // The last that the store has confirmed, by which to tell that it has since lost something.
  uint64_t& StoreRevision() { return file_.GetHeader().words[kRevision]; }

  // Differs when the epochs have started again, or the kernel has.
  uint64_t Lineage() const { return file_.GetHeader().nonce ^ file_.GetHeader().words[kBoot]; }

 private:
  enum HeaderWord : uint8_t { kCommitted, kBoot, kRevision };

  struct Cell {
    uint64_t key;
    DurableCounts counts;
  };

  explicit Tally(MappedFile file) : file_(std::move(file)) {}

  MappedFile file_;
  absl::flat_hash_map<uint64_t, Cell*> cells_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_RESTART_TALLY_H_
