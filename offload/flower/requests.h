// Where flowtier's filters live on a device, the requests about them, and what replies say.
//
//   chain 0     priority 7   the port's BPF program, on kernels without tcx
//               priority 8   takes the packets that it leaves to flower to the chain below
//               priority 9   `hw` flows
//   chain 247   1, 3, 5      `tc` flows, by their ft_flower_class
//               2, 4, 6      punt the packets that may not go on to the next class
//
// Packets for the host's stack thus pass by, and still meet other programs' filters.

#ifndef FLOWTIER_OFFLOAD_FLOWER_REQUESTS_H_
#define FLOWTIER_OFFLOAD_FLOWER_REQUESTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "datapath/translate/flow.h"
#include "offload/flower/tc_socket.h"
#include "offload/port_state.h"

namespace flowtier {

inline constexpr uint32_t kTcChain = 247;
inline constexpr uint16_t kEntryPriority = 8;
inline constexpr uint16_t kHwPriority = 9;
inline constexpr uint32_t kFlowHandleMark = 1U << 30;  // Set in the handle of every flow.
constexpr uint16_t PriorityOf(int flower_class) { return 2 * flower_class + 1; }

// A list of filters: one priority of one chain, at a device's ingress.
struct FilterList {
  int ifindex;
  uint32_t chain;
  uint16_t priority;

  bool Hardware() const { return chain == 0 && priority == kHwPriority; }
  friend auto operator<=>(const FilterList&, const FilterList&) = default;
};

// A request about a filter, or with handle zero about the whole list. Naming the kind lets the
// kernel do without its global lock.
std::string FilterRequest(
    uint16_t type, uint16_t flags, const FilterList& list, uint32_t handle, const char* kind,
    absl::FunctionRef<void(TcMessage&)> fill = [](TcMessage&) {});

// A software filter counts into the gact action whose index is its handle. That exists apart from
// the filter, so that it can be read once the last packet is through.
std::string AddFlowRequest(const Flow& flow, const PortStates& ports, const FilterList& list,
                           uint32_t handle);
// These are answered by filters, for ParseFilter.
std::string DeleteFlowRequest(const FilterList& list, uint32_t handle);
std::string DumpFlowsRequest(const FilterList& list);

// At most TCA_ACT_MAX_PRIO, all or none. `owner` marks them as one daemon's.
std::string AddCountersRequest(absl::Span<const uint32_t> indices, uint64_t owner);
// Both are answered by the counter, for ParseCounter. Deleting gives EPERM while a filter has it.
std::string GetCounterRequest(uint32_t index);
std::string DeleteCounterRequest(uint32_t index);
std::vector<uint32_t> ListCounters(TcSocket& socket, uint64_t owner);

struct FilterReply {
  uint32_t handle = 0;
  bool in_hardware = false;
  bool hardware_counts = false;  // Unknown, and false, in a dump.
  Counts counts;
};

FilterReply ParseFilter(const nlmsghdr* reply);
Counts ParseCounter(const nlmsghdr* reply);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_REQUESTS_H_
