// The client's TLS, which a program links either from tls.cc or, to do without, from no_tls.cc.
// Loading OpenSSL and what gRPC has for it takes a quarter of a short command's time.

#ifndef FLOWTIER_TOOLS_CLIENT_TLS_H_
#define FLOWTIER_TOOLS_CLIENT_TLS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "tools/client/client.h"

namespace grpc {
class ChannelCredentials;
}  // namespace grpc

namespace flowtier {

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> TlsCredentials(const ClientTls& tls);

// What that gives in a program without TLS, and so what Client::Connect does.
inline absl::Status NoTlsError() { return absl::UnimplementedError("this program has no TLS"); }

}  // namespace flowtier

#endif  // FLOWTIER_TOOLS_CLIENT_TLS_H_
