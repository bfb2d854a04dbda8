#include "datapath/translate/icmp.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include <algorithm>

#include "bpf/shared/packet.h"
#include "datapath/packet/edit.h"

namespace flowtier {
namespace {

constexpr size_t kContentAt = 4;  // A target or a quote, within the body.
constexpr size_t kOptionsAt = kContentAt + 16;
constexpr size_t kMacBytes = 6;

const uint8_t* Bytes(const std::string& body) {
  return reinterpret_cast<const uint8_t*>(body.data());
}
uint8_t* Bytes(std::string& body) { return reinterpret_cast<uint8_t*>(body.data()); }

absl::uint128 ReadNumber(const uint8_t* at, size_t bytes) {
  absl::uint128 value = 0;
  for (size_t i = 0; i < bytes; ++i) value = value << 8 | at[i];
  return value;
}

uint16_t Read16(const uint8_t* at) { return ntohs(Load<uint16_t>(at)); }

// Returns the change to a checksum.
uint32_t WriteNumber(uint8_t* at, absl::uint128 value, size_t bytes) {
  std::array<uint8_t, 16> wire;
  for (size_t i = bytes; i-- > 0; value >>= 8) wire[i] = static_cast<uint8_t>(value);
  return Overwrite(at, wire.data(), bytes);
}

// Where the source's and the target's link-layer addresses are, or zero. Unset if an option has no
// length, or one of these comes twice.
std::optional<std::array<size_t, 2>> FindLinkAddresses(const std::string& body) {
  if (body.size() < kOptionsAt) return std::nullopt;
  std::array<size_t, 2> places{};
  for (size_t at = kOptionsAt; at + 8 <= body.size();) {
    const uint8_t type = body[at];
    const size_t length = 8 * size_t{Bytes(body)[at + 1]};
    if (length == 0) return std::nullopt;
    if (length == 8 && (type == ND_OPT_SOURCE_LINKADDR || type == ND_OPT_TARGET_LINKADDR)) {
      if (std::exchange(places[type - 1], at + 2) != 0) return std::nullopt;
    }
    at += length;
  }
  return places;
}

// Offsets into the body.
struct Quote {
  size_t addresses;
  size_t address_bytes;
  size_t transport;
  uint8_t protocol;
};

std::optional<Quote> FindQuote(const std::string& body, bool ipv6) {
  const uint8_t* ip = Bytes(body) + kContentAt;
  if (body.size() < kContentAt + (ipv6 ? 40 : 20)) return std::nullopt;
  Quote quote = ipv6 ? Quote{kContentAt + 8, 16, kContentAt + 40, ip[6]}
                     : Quote{kContentAt + 12, 4, kContentAt + 4 * size_t{ip[0] & 0xfU}, ip[9]};
  if (!ipv6 && ((ip[0] & 0xf) < 5 || (Read16(ip + 6) & 0x1fff) != 0)) return std::nullopt;
  while (quote.transport + 8 <= body.size()) {
    const uint8_t* header = Bytes(body) + quote.transport;
    const bool fragment = quote.protocol == IPPROTO_FRAGMENT;
    if (!ipv6 ||
        !(fragment || quote.protocol == IPPROTO_HOPOPTS || quote.protocol == IPPROTO_DSTOPTS))
      return quote;
    if (fragment && (Read16(header + 2) & 0xfff8) != 0) break;
    quote.protocol = header[0];
    quote.transport += fragment ? 8 : 8 * (header[1] + 1);
  }
  return std::nullopt;
}

// False if the message is neither a request nor a reply.
bool SetQuery(uint8_t type, uint16_t identifier, Tuple& tuple) {
  uint8_t request = 0;
  const ft_role role = ft_icmp_role(type, tuple.ipv6, &request);
  tuple.source_port = role == FT_ICMP_REPLY ? request : identifier;
  tuple.destination_port = role == FT_ICMP_REPLY ? identifier : request;
  return role == FT_ICMP_REQUEST || role == FT_ICMP_REPLY;
}

uint16_t IdentifierOf(uint8_t type, const Tuple& tuple) {
  uint8_t request = 0;
  return ft_icmp_role(type, tuple.ipv6, &request) == FT_ICMP_REPLY ? tuple.destination_port
                                                                   : tuple.source_port;
}

}  // namespace

std::string IcmpBodyOf(absl::Span<const uint8_t> message) {
  const absl::Span<const uint8_t> body = message.subspan(kIcmpBodyAt, 1280);
  return {body.begin(), body.end() - body.size() % 2};
}

void ReadDiscovery(const std::string& body, MetadataKey& metadata) {
  const auto places = FindLinkAddresses(body);
  if (!places) return;
  std::copy_n(Bytes(body) + kContentAt, sizeof(metadata.nd_target), metadata.nd_target);
  if ((*places)[0] != 0) std::copy_n(Bytes(body) + (*places)[0], kMacBytes, metadata.nd_sll);
  if ((*places)[1] != 0) std::copy_n(Bytes(body) + (*places)[1], kMacBytes, metadata.nd_tll);
}

void WriteDiscovery(Field field, const MetadataKey& metadata, std::string& body) {
  const auto places = FindLinkAddresses(body);
  if (!places) return;
  const size_t at = field == Field::kNdTarget ? kContentAt : (*places)[field == Field::kNdTll];
  if (at != 0) WriteNumber(Bytes(body) + at, Describe(field).Get(metadata), Describe(field).size);
}

void WriteQuery(uint8_t type, const Tuple& tuple, std::string& body) {
  if (!body.empty()) WriteNumber(Bytes(body), IdentifierOf(type, tuple), 2);
}

std::optional<Tuple> ReadQuote(const std::string& body, bool ipv6) {
  const std::optional<Quote> quote = FindQuote(body, ipv6);
  if (!quote) return std::nullopt;
  const uint8_t* addresses = Bytes(body) + quote->addresses;
  const uint8_t* header = Bytes(body) + quote->transport;
  Tuple tuple = {.source = ReadNumber(addresses, quote->address_bytes),
                 .destination = ReadNumber(addresses + quote->address_bytes, quote->address_bytes),
                 .protocol = quote->protocol,
                 .ipv6 = ipv6};
  if (tuple.HasPorts()) {
    tuple.source_port = Read16(header);
    tuple.destination_port = Read16(header + 2);
  } else if (tuple.IsIcmp()) {
    if (!SetQuery(header[0], Read16(header + 4), tuple)) return std::nullopt;
  }
  return tuple;
}

void WriteQuote(const Tuple& tuple, std::string& body) {
  const auto [addresses, bytes, transport, protocol] = *FindQuote(body, tuple.ipv6);
  uint8_t* header = Bytes(body) + transport;
  const uint32_t pseudo_header =
      WriteNumber(Bytes(body) + addresses, tuple.source.Value(), bytes) +
      WriteNumber(Bytes(body) + addresses + bytes, tuple.destination.Value(), bytes);
  if (!tuple.ipv6) UpdateChecksum(Bytes(body) + kContentAt + 10, pseudo_header);
  if (tuple.IsIcmp()) {
    const uint32_t identifier = WriteNumber(header + 4, IdentifierOf(header[0], tuple), 2);
    return UpdateChecksum(header + 2, identifier + (tuple.ipv6 ? pseudo_header : 0));
  }
  if (!tuple.HasPorts()) return;
  const uint32_t delta = pseudo_header + WriteNumber(header, tuple.source_port, 2) +
                         WriteNumber(header + 2, tuple.destination_port, 2);
  if (protocol == IPPROTO_TCP && transport + 18 <= body.size()) UpdateChecksum(header + 16, delta);
  if (protocol == IPPROTO_UDP && Read16(header + 6) != 0) UpdateChecksum(header + 6, delta);
}

}  // namespace flowtier
