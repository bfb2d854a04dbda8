// BpfPrograms: the switch's kernel programs, loaded. Those that are attached to a device outlive
// it.
//
// They keep no state of their own. So a second set on the same maps can replace the first on a
// running device (hooks.h), and goes on with its flows and counters.

#ifndef FLOWTIER_OFFLOAD_BPF_PROGRAMS_H_
#define FLOWTIER_OFFLOAD_BPF_PROGRAMS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "offload/bpf/maps.h"

struct bpf_link;
struct bpf_program;

namespace flowtier {

class BpfPrograms {
 public:
  static absl::StatusOr<std::unique_ptr<BpfPrograms>> Load(const BpfMaps& maps);

  int XdpFd() const;
  int TcFd() const;
  int PuntReceiveFd() const;
  int PuntReturnFd() const;
  int FlowerEntryFd() const;
  int FlowerMissFd() const;
  int CaptureFd() const;

  // These count drops at tracepoints, so only one set of programs at a time should.

  // Counts redirects that fail after the verdict, or says why it cannot. The others then do
  // nothing.
  absl::Status WatchRedirects();
  // Whether to count the frames that drivers do not take, which slows every redirect a little.
  absl::Status WatchSends(bool watch);
  // Whether to count what tunnel devices refuse, which slows every drop of the machine a little.
  absl::Status WatchTunnels(bool watch);

 private:
  BpfPrograms(Skeleton skeleton, absl::Status tracepoints)
      : skeleton_(std::move(skeleton)), tracepoints_(std::move(tracepoints)) {}

  absl::Status Watch(bpf_program* program, bpf_link*& link, bool watch);

  const Skeleton skeleton_;
  absl::Status tracepoints_;  // Why they cannot be used.
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_BPF_PROGRAMS_H_
