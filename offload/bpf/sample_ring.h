// SampleRing: the samples that the programs take. They wake nobody, so it is for polling. For one
// thread at a time.

#ifndef FLOWTIER_OFFLOAD_BPF_SAMPLE_RING_H_
#define FLOWTIER_OFFLOAD_BPF_SAMPLE_RING_H_

#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "offload/bpf/maps.h"

namespace flowtier {

class SampleRing {
 public:
  using Take = std::function<void(const ft_sampled&)>;

  static absl::StatusOr<std::unique_ptr<SampleRing>> Open(const BpfMaps& maps, Take take);
  ~SampleRing();

  // Returns once it is empty, or after about a ringful.
  void Read();
  uint64_t Lost() const { return std::atomic_ref(lost_); }

 private:
  SampleRing(__u64& lost, Take take) : lost_(lost), take_(std::move(take)) {}

  __u64& lost_;
  const Take take_;
  ring_buffer* ring_ = nullptr;
  int left_ = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_SAMPLE_RING_H_
