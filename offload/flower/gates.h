// FlowerGates: the filters that lead a port's packets to its `tc` flows, and its misses on to the
// workers (requests.h, bpf/flower_gates.h). For one thread at a time.

#ifndef FLOWTIER_OFFLOAD_FLOWER_GATES_H_
#define FLOWTIER_OFFLOAD_FLOWER_GATES_H_

#include "offload/bpf/programs.h"
#include "offload/flower/tc_socket.h"

namespace flowtier {

class FlowerGates {
 public:
  // With `tc`, ports get the gates. With `hw`, they get at least the qdisc.
  FlowerGates(TcSocket socket, const BpfPrograms& programs, bool tc, bool hw)
      : socket_(std::move(socket)), programs_(programs), tc_(tc), hw_(hw) {}

  // Adds whatever the device lacks. Returns whether that was anything.
  absl::StatusOr<bool> Ensure(int ifindex, bool offloads);

  // Gives an earlier daemon's gates this one's programs, and removes what it had in tiers that this
  // one lacks.
  absl::Status TakeOver(int ifindex);

  // Removes the gates and all flows, also those of a daemon with other tiers.
  void Remove(int ifindex);

 private:
  void RemoveTc(int ifindex);
  void RemoveHw(int ifindex);

  TcSocket socket_;
  const BpfPrograms& programs_;
  const bool tc_;
  const bool hw_;
};

// Succeeds if the device has the qdisc already.
absl::Status AddClsact(TcSocket& socket, int ifindex);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_GATES_H_
