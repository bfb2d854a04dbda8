#include "tools/client/address.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"

namespace flowtier {
namespace {

absl::Status Probe(absl::string_view path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    return absl::InvalidArgumentError(absl::StrCat("the socket path '", path, "' must have 1 to ",
                                                   sizeof(address.sun_path) - 1, " bytes"));
  }
  path.copy(address.sun_path, path.size());
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot open a socket");
  const absl::Cleanup closer = [fd] { close(fd); };
  if (connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0) {
    return absl::OkStatus();
  }
  switch (const int error = errno) {
    case EAGAIN:  // Listening, but busy.
      return absl::OkStatus();
    case ENOENT:
    case ECONNREFUSED:
      return absl::UnavailableError(
          absl::StrCat("no daemon listens at ", path,
                       "; start flowtierd, or give the address that it listens on"));
    case EACCES:
    case EPERM:
      return absl::PermissionDeniedError(
          absl::StrCat("no permission to use the socket ", path, "; run as root, as with sudo"));
    default:
      return absl::ErrnoToStatus(error, absl::StrCat("cannot connect to ", path));
  }
}

bool EndsInPort(absl::string_view address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  return colon != absl::string_view::npos && colon > 0 &&
         absl::SimpleAtoi(address.substr(colon + 1), &port) && port > 0 && port <= UINT16_MAX;
}

}  // namespace

absl::StatusOr<std::string> CheckAddress(absl::string_view address) {
  if (absl::ConsumePrefix(&address, "unix://") || absl::ConsumePrefix(&address, "unix:") ||
      absl::StartsWith(address, "/")) {
    RETURN_IF_ERROR(Probe(address));
    // gRPC reads its target as a URI.
    return "unix:" + absl::StrReplaceAll(address, {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
  }
  if (EndsInPort(address)) return std::string(address);
  return absl::InvalidArgumentError(
      absl::StrCat("'", address, "' is not an address; write unix:PATH or HOST:PORT"));
}

}  // namespace flowtier
