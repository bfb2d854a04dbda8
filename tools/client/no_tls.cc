#include "tools/client/tls.h"

namespace flowtier {

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> TlsCredentials(const ClientTls& /*tls*/) {
  return NoTlsError();
}

}  // namespace flowtier
