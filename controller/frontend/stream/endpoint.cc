#include "controller/frontend/stream/endpoint.h"

#include <netdb.h>
#include <sys/un.h>

#include <cstring>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace flowtier {
namespace {

using Halves = std::pair<absl::string_view, absl::string_view>;

Halves SplitAtColon(absl::string_view text) {
  return absl::StrSplit(text, absl::MaxSplits(':', 1));
}

// An IPv6 address is in brackets.
Halves SplitHostAndPort(absl::string_view text) {
  const size_t close = text.find(']');
  if (close == absl::string_view::npos) return SplitAtColon(text);
  return {text.substr(0, close + 1), absl::StripPrefix(text.substr(close + 1), ":")};
}

}  // namespace

absl::StatusOr<Endpoint> Endpoint::Parse(absl::string_view text, uint16_t usual_port,
                                         const std::filesystem::path& directory) {
  const auto invalid = [&](const auto&... why) {
    return absl::InvalidArgumentError(absl::StrCat("'", text, "': ", why...));
  };
  auto [kind, rest] = SplitAtColon(text);
  Endpoint endpoint = {.text = std::string(text), .listens = absl::ConsumePrefix(&kind, "p")};
  if (kind == "unix") {
    endpoint.path = directory / std::string(rest);
    if (!rest.empty() && endpoint.path.size() < sizeof(sockaddr_un::sun_path)) return endpoint;
    return invalid("a socket's path must have 1 to ", sizeof(sockaddr_un::sun_path) - 1, " bytes");
  }
  if (kind != "tcp" && kind != "ssl")
    return invalid("it must begin with unix:, tcp:, ssl:, punix:, ptcp: or pssl:");
  endpoint.tls = kind == "ssl";

  auto [host, port] = endpoint.listens ? SplitAtColon(rest) : SplitHostAndPort(rest);
  if (endpoint.listens) std::swap(host, port);
  if (host.empty() && !endpoint.listens) return invalid("the host is missing");
  endpoint.host =
      host.empty() ? "0.0.0.0" : std::string(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  uint32_t number = usual_port;
  if (!port.empty() && (!absl::SimpleAtoi(port, &number) || number > UINT16_MAX))
    return invalid("the port must be 0 to 65535");
  endpoint.port = number;
  return endpoint;
}

absl::StatusOr<SocketAddress> Endpoint::Resolve() const {
  SocketAddress address;
  if (!path.empty()) {
    auto& name = reinterpret_cast<sockaddr_un&>(address.storage) = {.sun_family = AF_UNIX};
    path.copy(name.sun_path, path.size());
    address.length = sizeof(name);
    return address;
  }
  const addrinfo wanted = {.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &wanted, &found))
    return absl::UnavailableError(absl::StrCat("cannot find ", host, ": ", gai_strerror(error)));
  std::memcpy(&address.storage, found->ai_addr, address.length = found->ai_addrlen);
  freeaddrinfo(found);
  return address;
}

}  // namespace flowtier
