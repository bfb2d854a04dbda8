#include "tests/lab/ping.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/types/span.h"
#include "datapath/base/status_macros.h"
#include "tests/lab/socket_address.h"
#include "tools/os/posix.h"

namespace flowtier::lab {
namespace {

using Message = std::vector<uint8_t>;

// ICMP and ICMPv6 lay an echo out alike. A reply repeats all that follows the checksum.
constexpr size_t kEchoedOffset = offsetof(icmphdr, un);
constexpr size_t kMaxIpHeader = 60;

uint16_t Checksum(const Message& message) {
  uint64_t sum = 0;
  for (size_t i = 0; i < message.size(); ++i) sum += i % 2 == 0 ? message[i] << 8 : message[i];
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return htons(~sum);
}

Message EchoRequest(bool ipv6, uint16_t id, uint16_t sequence, size_t payload_bytes) {
  Message message(sizeof(icmphdr) + payload_bytes);
  std::iota(message.begin(), message.end(), 0);
  const icmphdr header = {.type = static_cast<uint8_t>(ipv6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO),
                          .un = {.echo = {.id = htons(id), .sequence = htons(sequence)}}};
  std::memcpy(message.data(), &header, sizeof(header));
  const uint16_t checksum = Checksum(message);  // For IPv6 the kernel replaces it.
  std::memcpy(&message[offsetof(icmphdr, checksum)], &checksum, sizeof(checksum));
  return message;
}

bool AwaitReply(const Descriptor& socket, bool ipv6, const Message& request, absl::Time deadline) {
  Message buffer(kMaxIpHeader + request.size());
  while (os::Await(socket, POLLIN, deadline)) {
    const ssize_t length = recv(socket.Get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (length < std::ssize(request)) continue;
    // Only IPv4 puts its header in front.
    const auto reply = absl::MakeConstSpan(buffer).first(length).last(request.size());
    if (reply[0] == (ipv6 ? ICMP6_ECHO_REPLY : ICMP_ECHOREPLY) &&
        reply.subspan(kEchoedOffset) == absl::MakeConstSpan(request).subspan(kEchoedOffset)) {
      return true;
    }
  }
  return false;
}

}  // namespace

absl::StatusOr<std::vector<absl::Duration>> Ping(const Namespace& from, const std::string& address,
                                                 const PingOptions& options) {
  // A raw socket sees every reply, also those to other callers.
  static std::atomic<uint16_t> next_id = 1;
  const uint16_t id = next_id++;

  ASSIGN_OR_RETURN(SocketAddress peer, SocketAddress::Parse(address));
  const bool ipv6 = peer.family() == AF_INET6;
  ASSIGN_OR_RETURN(const Descriptor socket,
                   from.Socket(peer.family(), SOCK_RAW, ipv6 ? +IPPROTO_ICMPV6 : +IPPROTO_ICMP));
  std::vector<absl::Duration> times;
  for (int sequence = 1; sequence <= options.count; ++sequence) {
    if (sequence > 1) absl::SleepFor(options.interval);
    const Message request = EchoRequest(ipv6, id, sequence, options.payload_bytes);
    const absl::Time start = absl::Now();
    RETURN_IF_ERROR(os::Check(
        sendto(socket.Get(), request.data(), request.size(), 0, peer.get(), peer.size()), address));
    if (!AwaitReply(socket, ipv6, request, start + options.timeout)) {
      return absl::DeadlineExceededError(
          absl::StrFormat("%s did not answer ping %d of %d within %s", address, sequence,
                          options.count, absl::FormatDuration(options.timeout)));
    }
    times.push_back(absl::Now() - start);
  }
  return times;
}

}  // namespace flowtier::lab
