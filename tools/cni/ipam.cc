#include "tools/cni/ipam.h"

#include <unistd.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "datapath/base/status_macros.h"
#include "tools/os/process.h"

namespace flowtier::cni {
namespace {

absl::StatusOr<Prefix> ParsePrefix(const Json& entry, const char* key, const char* gateway_key) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(entry.value(key, ""), '/');
  const std::optional<IpAddress> address = IpAddress::Parse(parts.first);
  const std::string gateway = entry.value(gateway_key, "");
  uint32_t length = 0;
  if (!address || !absl::SimpleAtoi(parts.second, &length) ||
      length > (address->IsIpv4() ? 32U : 128U) ||
      (!gateway.empty() && !IpAddress::Parse(gateway))) {
    return Error(Code::kUndecodable, "cannot read the addresses in " + entry.dump());
  }
  return Prefix{*address, static_cast<uint8_t>(length), IpAddress::Parse(gateway)};
}

}  // namespace

std::string Prefix::Subnet() const {
  const int host_bits = (address.IsIpv4() ? 32 : 128) - length;
  const absl::uint128 first = length == 0 ? 0 : address.Value() >> host_bits << host_bits;
  const IpAddress subnet =
      address.IsIpv4() ? IpAddress::Ipv4(static_cast<uint32_t>(first)) : IpAddress(first);
  return absl::StrCat(subnet.Text(), "/", length);
}

absl::StatusOr<Addressing> Addressing::Parse(const Json& result) {
  Addressing found;
  for (const Json& entry : result.value("ips", Json())) {
    ASSIGN_OR_RETURN(found.addresses.emplace_back(), ParsePrefix(entry, "address", "gateway"));
  }
  for (const Json& entry : result.value("routes", Json())) {
    ASSIGN_OR_RETURN(Prefix route, ParsePrefix(entry, "dst", "gw"));
    for (const Prefix& own : found.addresses) {
      if (!route.gateway && own.address.IsIpv4() == route.address.IsIpv4())
        route.gateway = own.gateway;
    }
    found.routes.push_back(route);
  }
  return found;
}

absl::StatusOr<Ipam> Ipam::Find(const Request& request) {
  for (const absl::string_view directory : absl::StrSplit(request.plugin_path, ':')) {
    Ipam ipam(request, absl::StrCat(directory, "/", request.ipam));
    if (directory.empty() || access(ipam.program_.c_str(), X_OK) != 0) continue;
    if (request.version != "1.1.0") return ipam;
    // Version 1.1 adds commands, and changes nothing that an older plugin reads or writes.
    ASSIGN_OR_RETURN(const Json reply, ipam.Call("VERSION"));
    const Json versions = reply.value("supportedVersions", Json());
    if (std::count(versions.begin(), versions.end(), request.version) == 0) ipam.version_ = "1.0.0";
    return ipam;
  }
  return Error(Code::kConfiguration, absl::StrCat("the IPAM plugin ", request.ipam,
                                                  " is not in CNI_PATH, ", request.plugin_path));
}

absl::StatusOr<Json> Ipam::Call(const std::string& command, const Attachment& attachment) const {
  if (version_ < "1.1.0" && (command == "GC" || command == "STATUS")) return Json();
  Json config = request_->config;
  config["cniVersion"] = version_;
  if (config.contains("prevResult")) config["prevResult"]["cniVersion"] = version_;
  ASSIGN_OR_RETURN(const os::CommandResult result,
                   os::RunCommand({program_}, {.input = config.dump(),
                                               .env = {"CNI_COMMAND=" + command,
                                                       "CNI_CONTAINERID=" + attachment.container,
                                                       "CNI_IFNAME=" + attachment.ifname},
                                               .timeout = absl::Minutes(2)}));
  Json reply = Json::parse(result.out, nullptr, /*allow_exceptions=*/false);
  if (!reply.is_object()) reply = Json::object();
  if (result.exit_status == 0) return reply;
  return Error(reply.value("code", Code::kOther),
               absl::StrCat(request_->ipam, ": ", reply.value("msg", result.out + result.err)));
}

}  // namespace flowtier::cni
