// An IPv4 or IPv6 address and port, as the socket calls take them.

#ifndef FLOWTIER_TESTS_LAB_SOCKET_ADDRESS_H_
#define FLOWTIER_TESTS_LAB_SOCKET_ADDRESS_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace flowtier::lab {

class SocketAddress {
 public:
  // Takes only numeric addresses.
  static absl::StatusOr<SocketAddress> Parse(const std::string& address, uint16_t port = 0);

  int family() const { return storage_.ss_family; }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  socklen_t size() const {
    return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  }

 private:
  sockaddr_storage storage_{};
};

}  // namespace flowtier::lab

#endif  // FLOWTIER_TESTS_LAB_SOCKET_ADDRESS_H_
