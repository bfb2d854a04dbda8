#include "datapath/conntrack/nat.h"

#include <algorithm>
#include <random>

namespace flowtier {
namespace {

using Side = action::Nat::Side;

// A range that is all but used up must not cost each packet a search of it.
constexpr uint32_t kMostTries = 2048;

// Each comes from the system, so earlier ones give nothing away.
uint32_t Random() {
  thread_local std::random_device device;
  return device();
}

struct Ports {
  uint32_t first;
  uint32_t count;

  bool Has(uint16_t port) const { return port >= first && port - first < count; }

  // Steps by a prime that is above any count, and so visits each once.
  uint16_t Nth(uint64_t start, uint32_t n) const {
    return first + (start % count + uint64_t{65537} * n) % count;
  }
};

std::optional<Ports> PortsOf(const action::Nat& nat, const Tuple& tuple) {
  if (nat.first_port == 0 || !tuple.HasPorts()) return std::nullopt;
  return Ports{nat.first_port, nat.last_port - nat.first_port + 1U};
}

}  // namespace

std::optional<Tuple> Bind(const Tuple& original, const action::Nat& nat,
                          absl::FunctionRef<bool(const Tuple&)> taken) {
  Tuple reply = original.Reversed();
  if (nat.side == Side::kNone) return taken(reply) ? std::nullopt : std::optional(reply);

  const bool has_addresses = nat.first_address != 0 && nat.ipv6 == original.ipv6;
  const absl::uint128 addresses = has_addresses ? nat.last_address - nat.first_address + 1 : 1;
  const uint64_t host = ft_mix(ft_mix(original.source.high, 0), original.source.low);
  const auto address = [&](uint32_t n) {
    return nat.first_address + (absl::uint128(host) + n) % addresses;
  };
  const std::optional<Ports> given = PortsOf(nat, original);

  // A destination is settled at once. If two connections then look alike, the source port gives
  // way.
  const bool source = nat.side == Side::kSource;
  if (!source && has_addresses) reply.source = address(0);
  if (!source && given && !given->Has(reply.source_port))
    reply.source_port = given->Nth(Random(), 0);

  const bool confined = source && given;
  const Ports ports = confined ? *given : Ports{1024, 65536 - 1024};
  const bool has_port = original.HasPorts() || original.IsIcmp();
  const bool own_first =
      !has_port || (!(source && nat.random) && (!confined || ports.Has(original.source_port)));
  const auto address_tries =
      static_cast<uint32_t>(source ? std::min<absl::uint128>(addresses, kMostTries) : 1);
  const uint32_t port_tries =
      has_port ? std::min(ports.count, kMostTries / std::min(address_tries, 2U)) : 0;
  for (uint32_t a = 0; a < address_tries && a * port_tries < kMostTries; ++a) {
    if (source && has_addresses) reply.destination = address(a);
    reply.destination_port = original.source_port;
    if (own_first && !taken(reply)) return reply;
    const uint32_t start = Random();
    for (uint32_t n = 0; n < port_tries; ++n) {
      reply.destination_port = ports.Nth(start, n);
      if (!taken(reply)) return reply;
    }
  }
  return std::nullopt;
}

}  // namespace flowtier
