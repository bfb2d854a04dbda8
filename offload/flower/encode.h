// Flows as flower filters. The flow must fit (fit.h).

#ifndef FLOWTIER_OFFLOAD_FLOWER_ENCODE_H_
#define FLOWTIER_OFFLOAD_FLOWER_ENCODE_H_

#include <cstdint>

#include "datapath/translate/flow.h"
#include "offload/flower/tc_socket.h"
#include "offload/port_state.h"

namespace flowtier {

// Both put attributes within a filter's TCA_OPTIONS.
void PutMatch(const Flow& flow, const PortStates& ports, bool hardware, TcMessage& message);

// `counter` is the index of an existing gact action to run first; zero for a hardware filter.
void PutActions(const Flow& flow, const PortStates& ports, uint32_t counter, TcMessage& message);

// One entry of a list of actions.
void PutAction(int position, const char* kind, TcMessage& message,
               absl::FunctionRef<void()> put_options);

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_FLOWER_ENCODE_H_
