// Sampler: takes the samples of every tier to the exports and to those who list talkers. Run is its
// thread. The rest is thread-safe.
//
// A port is sampled as often as anyone wants, and each gets a random part of that.

#ifndef FLOWTIER_CONTROLLER_SWITCH_SAMPLER_H_
#define FLOWTIER_CONTROLLER_SWITCH_SAMPLER_H_

#include <list>
#include <map>
#include <memory>
#include <random>

#include "controller/export/exporter.h"
#include "controller/export/talkers.h"
#include "controller/switch/dataplane.h"
#include "offload/bpf/sample_ring.h"

namespace flowtier {

struct TalkersQuery {
  std::string bridge;  // Empty means all.
  uint32_t one_in;
  size_t count;
};

class Sampler {
 public:
  static absl::StatusOr<std::unique_ptr<Sampler>> Open(Guarded<Dataplane>& dataplane,
                                                       PacketHub& hub);

  void Run(const Doorbell& stop);

  // Samples for as long as `wait` takes.
  absl::StatusOr<std::vector<Talker>> FindTalkers(const TalkersQuery& query,
                                                  absl::FunctionRef<void()> wait);

  ExportStatus StatusOf(const ResourceKey& key);

 private:
  struct Export {
    ExportSpec spec;
    std::string bridge;
    std::unique_ptr<Exporter> exporter;
    absl::Time due;
    uint64_t lost_before;
    uint64_t samples = 0;
  };
  using ExportKey = std::pair<uint64_t, uint32_t>;  // Its bridge's id, and its own.

  struct Listener {
    const TalkersQuery& query;
    Talkers talkers;
  };

  Sampler(Guarded<Dataplane>& dataplane, PacketHub& hub);

  // False if there is nothing to sample for. `last` reports all that is left.
  bool Turn(bool last) ABSL_LOCKS_EXCLUDED(mutex_);
  void Drain() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void FollowPipeline(absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Take(const ft_sampled& record) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Take(const PacketIn& packet) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeFromPort(Sample sample, PortId port, double packets)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TakeFromAction(Sample sample, PortId port, ExportKey key, uint64_t times)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Report(Export& it) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  uint64_t Lost() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return ring_->Lost() + overflowed_;
  }
  // To a whole number, in a way that is right on average.
  uint64_t Round(double count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Guarded<Dataplane>& dataplane_;
  PacketHub::Subscription from_workers_;

  Mutex mutex_;  // It is taken before the dataplane's.
  std::unique_ptr<SampleRing> ring_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const Pipeline> pipeline_ ABSL_GUARDED_BY(mutex_);  // Only during a turn.
  std::map<ExportKey, Export> exports_ ABSL_GUARDED_BY(mutex_);
  std::list<Listener> listeners_ ABSL_GUARDED_BY(mutex_);
  uint64_t overflowed_ ABSL_GUARDED_BY(mutex_) = 0;
  std::minstd_rand random_ ABSL_GUARDED_BY(mutex_){std::random_device()()};
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_SAMPLER_H_
