// Short exchanges between real sockets in two namespaces. The calling thread plays both ends, so
// each step has happened when it returns.

#ifndef FLOWTIER_TESTS_SYSTEM_CONNTRACK_SOCKETS_H_
#define FLOWTIER_TESTS_SYSTEM_CONNTRACK_SOCKETS_H_

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "tests/lab/namespace.h"
#include "tests/lab/socket_address.h"

namespace flowtier {

// A TCP and a UDP port on all of a namespace's addresses, of both families.
class EchoServer {
 public:
  EchoServer(const lab::Namespace& ns, uint16_t port);

  // Each opens a connection to `address`, which must lead to this server, and has a message echoed.
  // Both return the client's address as the server saw it. A lost SYN or SYN-ACK is an error too.
  absl::StatusOr<std::string> AskByTcp(const lab::Namespace& from,
                                       lab::SocketAddress address) const;
  absl::StatusOr<std::string> AskByUdp(const lab::Namespace& from, lab::SocketAddress address,
                                       size_t bytes = 40) const;

 private:
  Descriptor listener_;
  Descriptor datagrams_;
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_CONNTRACK_SOCKETS_H_
