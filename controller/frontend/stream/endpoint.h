// Endpoint: where to connect or listen, in Open vSwitch's spelling (see `man 7 ovsdb`).

#ifndef FLOWTIER_CONTROLLER_FRONTEND_STREAM_ENDPOINT_H_
#define FLOWTIER_CONTROLLER_FRONTEND_STREAM_ENDPOINT_H_

#include <sys/socket.h>

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace flowtier {

struct SocketAddress {
  const sockaddr* Get() const { return reinterpret_cast<const sockaddr*>(&storage); }

  sockaddr_storage storage{};
  socklen_t length = 0;
};

struct Endpoint {
  // "unix:PATH", "tcp:HOST[:PORT]" and "ssl:HOST[:PORT]" connect. "punix:PATH",
  // "ptcp:[PORT][:HOST]" and "pssl:[PORT][:HOST]" listen. A relative path is from `directory`.
  static absl::StatusOr<Endpoint> Parse(absl::string_view text, uint16_t usual_port,
                                        const std::filesystem::path& directory);

  // It may have to ask a name server.
  absl::StatusOr<SocketAddress> Resolve() const;

  std::string text;
  bool listens = false;
  bool tls = false;
  std::string path;  // Only for a Unix socket.
  std::string host;
  uint16_t port = 0;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_FRONTEND_STREAM_ENDPOINT_H_
