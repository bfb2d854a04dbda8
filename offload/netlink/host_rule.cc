#include "offload/netlink/host_rule.h"

#include <netinet/in.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace flowtier {
namespace {

bool NamesAny(absl::string_view pattern, absl::Span<const std::string> names) {
  const bool prefix = absl::ConsumeSuffix(&pattern, "*");
  return std::ranges::any_of(names, [&](const std::string& name) {
    return prefix ? absl::StartsWith(name, pattern) : name == pattern;
  });
}

}  // namespace

bool HostRule::Prefix::Contains(IpAddress other) const {
  if (length == 0) return true;
  const int ignored = std::max((other.IsIpv4() ? 32 : 128) - length, 0);
  return (address.Value() ^ other.Value()) >> ignored == 0;
}

bool HostRule::MayCover(const TunnelSpec& tunnel) const {
  if (family != AF_UNSPEC && !MayRunOver(tunnel, family)) return false;
  if (tunnel.remote && !remote.Contains(*tunnel.remote)) return false;
  if (const IpAddress own = tunnel.FixedLocal(); !own.IsUnspecified() && !local.Contains(own)) {
    return false;
  }
  const bool gre = tunnel.type == TunnelType::kGre;
  if (protocol != 0 && protocol != (gre ? IPPROTO_GRE : IPPROTO_UDP)) return false;
  return gre || ((dst_port ^ tunnel.UdpPort()) & dst_port_mask) == 0;
}

bool HostRule::IsOnAnyOf(absl::Span<const std::string> device_names) const {
  return devices.empty() || std::ranges::any_of(devices, [&](const std::string& pattern) {
           return NamesAny(pattern, device_names);
         });
}

bool MayRunOver(const TunnelSpec& tunnel, int family) {
  const bool ipv4 = family == AF_INET;
  if (tunnel.remote) return tunnel.remote->IsIpv4() == ipv4;
  return tunnel.Reaches(ipv4 ? IpAddress::Ipv4(0) : IpAddress());
}

HostRules OrAssumeOne(absl::string_view subject, absl::StatusOr<HostRules> rules) {
  if (rules.ok()) return *std::move(rules);
  return {{.reason = absl::StrCat("the host's ", subject, " may cover it, and the daemon ",
                                  rules.status().message())}};
}

}  // namespace flowtier
