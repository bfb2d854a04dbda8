// The API's write requests, as calls on a Transaction.

#ifndef FLOWTIER_CONTROLLER_FRONTEND_GRPC_DECODE_H_
#define FLOWTIER_CONTROLLER_FRONTEND_GRPC_DECODE_H_

#include <string>
#include <vector>

#include "controller/config/entity_codec.h"
#include "controller/config/transaction.h"
#include "flowtier/v1/write.pb.h"

namespace flowtier {

// The resolver of port names that the codec takes.
inline auto PortsOf(const Config& config, const std::string& bridge) {
  return [&](absl::string_view name) { return config.NumberOf(bridge, name); };
}

absl::StatusOr<ResourceKind> DecodeResourceKind(v1::EntityKind kind);
PortFilter DecodePortSelector(const v1::PortSelector& selector);

absl::StatusOr<WriteOptions> DecodeWriteOptions(const v1::WriteRequest& first);

// `more` has the serialized messages that followed the first in a stream, which are a tenth of
// their size when parsed.
absl::Status StageWrite(Transaction& transaction, const v1::WriteRequest& first,
                        const std::vector<std::string>& more = {});

// Like the last two, for a request that SurelyHasNoUnknownFields and is no reconcile.
WriteOptions DecodeKnownOptions(const v1::WriteRequest& first);
absl::Status StageKnownUpdates(Transaction& transaction, const v1::WriteRequest& request);

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_GRPC_DECODE_H_
