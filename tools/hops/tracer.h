// Tracer: the kernel's side of `flowtier hops`. For one thread at a time.

#ifndef FLOWTIER_TOOLS_HOPS_TRACER_H_
#define FLOWTIER_TOOLS_HOPS_TRACER_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "datapath/model/match.h"
#include "tools/hops/layout.h"

struct btf;
struct ft_hops;
struct ring_buffer;

namespace flowtier::hops {

class Tracer {
 public:
  // Fails if the match has a field outside the IP and transport headers.
  static absl::StatusOr<std::unique_ptr<Tracer>> Start(const Match& match);
  ~Tracer();

  // The events since the last call.
  std::vector<ft_hop_event> Read();
  // Those before it can still be read.
  void Stop();

  // The events for which there was no room, or whose tracepoint fired within itself.
  uint64_t Lost() const;

  // Of a drop, as in "NO_SOCKET".
  std::string ReasonName(uint32_t reason) const;

 private:
  Tracer() = default;

  ft_hops* programs_ = nullptr;
  ring_buffer* ring_ = nullptr;
  btf* kernel_types_ = nullptr;
  std::vector<ft_hop_event> events_;
};

}  // namespace flowtier::hops

#endif  // FLOWTIER_TOOLS_HOPS_TRACER_H_
