// Joins the configuration and the ports' states into the snapshot that translation reads.

#ifndef FLOWTIER_CONTROLLER_SWITCH_BUILD_PIPELINE_H_
#define FLOWTIER_CONTROLLER_SWITCH_BUILD_PIPELINE_H_

#include <memory>
#include <vector>

#include "controller/bfd/sessions.h"
#include "controller/switch/services.h"
#include "offload/backend/backend.h"

namespace flowtier {

std::shared_ptr<const Pipeline> BuildPipeline(uint64_t generation, const Config& config,
                                              const Services& services, const Backend& backend,
                                              const BfdSessions& bfd);

// The ports of both whose devices have changed what flows may do, with no write to them.
std::vector<PortId> PortsThatDiffer(const Config& config, const Pipeline& old,
                                    const Pipeline& next);

// Whether some port's part in the underlay is no longer what the pipeline says.
bool HasStaleRoles(const Pipeline& pipeline, const Backend& backend);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_SWITCH_BUILD_PIPELINE_H_
