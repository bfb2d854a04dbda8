#include "tools/client/tls.h"

#include <grpcpp/security/credentials.h>

#include <cerrno>
#include <fstream>

#include "absl/strings/match.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

absl::StatusOr<std::string> ReadPem(const std::string& path) {
  std::ifstream file(path);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read " + path);
  std::string text(1 << 20, '\0');
  text.resize(file.read(text.data(), text.size()).gcount());
  if (!absl::StrContains(text, "-----BEGIN "))
    return absl::InvalidArgumentError(path + " is not PEM");
  return text;
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> TlsCredentials(const ClientTls& tls) {
  grpc::SslCredentialsOptions options;
  ASSIGN_OR_RETURN(options.pem_root_certs, ReadPem(tls.authority));
  ASSIGN_OR_RETURN(options.pem_cert_chain, ReadPem(tls.certificate));
  ASSIGN_OR_RETURN(options.pem_private_key, ReadPem(tls.key));
  return grpc::SslCredentials(options);
}

}  // namespace flowtier
