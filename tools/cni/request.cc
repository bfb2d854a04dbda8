#include "tools/cni/request.h"

#include <linux/if.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "datapath/base/status_macros.h"
#include "datapath/text/values.h"
#include "tools/client/client.h"

namespace flowtier::cni {
namespace {

constexpr char kCodePayload[] = "cni-code";

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool IsName(const std::string& text, size_t longest) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("_.-", c); };
  return !text.empty() && text.size() <= longest && absl::ascii_isalnum(text[0]) &&
         std::ranges::all_of(text, allowed);
}

// Leaves `value` as it is if the key is missing.
template <typename T>
absl::Status Read(const Json& object, const char* key, T& value) {
  if (!object.contains(key) || object[key].is_null()) return absl::OkStatus();
  if (object[key].type() != Json(value).type()) {
    return Error(
        Code::kConfiguration,
        absl::StrCat(key, " is ", object[key].dump(), ", and must be of the type ",
                     std::is_same_v<T, uint64_t> ? "natural " : "", Json(value).type_name()));
  }
  value = object[key].get<T>();
  return absl::OkStatus();
}

// From CNI_ARGS, which is as in "A=1;B=2".
std::string Argument(absl::string_view key) {
  const std::string arguments = Variable("CNI_ARGS");
  for (absl::string_view pair : absl::StrSplit(arguments, ';')) {
    if (absl::ConsumePrefix(&pair, key) && absl::ConsumePrefix(&pair, "="))
      return std::string(pair);
  }
  return "";
}

std::string PodName() {
  const std::string name = Argument("K8S_POD_NAME"), space = Argument("K8S_POD_NAMESPACE");
  if (!IsName(name, 253)) return "";
  // Podman gives the container's name as both.
  return IsName(space, 63) && space != name ? absl::StrCat(space, "/", name) : name;
}

// It can be asked for in four ways, of which the later win.
absl::Status ReadMac(const Json& config, Request& request) {
  std::string text;
  RETURN_IF_ERROR(Read(config, "mac", text));
  if (const std::string argument = Argument("MAC"); !argument.empty()) text = argument;
  for (const char* path : {"/args/cni", "/runtimeConfig"}) {
    if (const Json::json_pointer pointer(path); config.contains(pointer))
      RETURN_IF_ERROR(Read(config[pointer], "mac", text));
  }
  if (text.empty()) return absl::OkStatus();
  request.mac = text::ParseMac(text);
  if (request.mac && request.mac != MacAddress() && (request.mac->front() & 1) == 0)
    return absl::OkStatus();
  return Error(Code::kConfiguration, "mac '" + text + "' is not a unicast MAC address");
}

absl::Status ReadBandwidth(const Json& config, Bandwidth& bandwidth) {
  Json runtime = Json::object(), limits = Json::object();
  RETURN_IF_ERROR(Read(config, "runtimeConfig", runtime));
  RETURN_IF_ERROR(Read(runtime, "bandwidth", limits));
  for (const auto& [name, kilobits] : {std::pair("ingressRate", &bandwidth.ingress_kbps),
                                       {"egressRate", &bandwidth.egress_kbps},
                                       {"egressBurst", &bandwidth.egress_burst_kilobits}}) {
    uint64_t bits = 0;
    for (const auto& item : limits.items()) {
      // containerd writes "IngressRate", which plugins in Go take for the same key.
      if (absl::EqualsIgnoreCase(item.key(), name))
        RETURN_IF_ERROR(Read(limits, item.key().c_str(), bits));
    }
    if (bits != 0) *kilobits = std::clamp<uint64_t>(bits / 1000, 1, UINT32_MAX);
  }
  // Kubernetes has no setting for the burst, so runtimes ask for minutes' worth.
  bandwidth.egress_burst_kilobits =
      std::min(bandwidth.egress_burst_kilobits, bandwidth.egress_kbps);
  return absl::OkStatus();
}

absl::Status ReadConfig(const Json& config, Request& request) {
  const auto invalid = [](absl::string_view why) { return Error(Code::kConfiguration, why); };
  uint64_t mtu = 1500;
  Json ipam = Json::object(), previous = Json::object();
  RETURN_IF_ERROR(Read(config, "cniVersion", request.version));
  RETURN_IF_ERROR(Read(config, "name", request.network));
  RETURN_IF_ERROR(Read(config, "server", request.server = kDefaultServer));
  RETURN_IF_ERROR(Read(config, "bridge", request.bridge = request.network));
  RETURN_IF_ERROR(Read(config, "dataDir", request.data_dir = "/var/lib/cni/flowtier"));
  RETURN_IF_ERROR(Read(config, "mtu", mtu));
  RETURN_IF_ERROR(Read(config, "isGateway", request.is_gateway));
  RETURN_IF_ERROR(Read(config, "ipMasq", request.masquerade));
  RETURN_IF_ERROR(Read(config, "macspoofchk", request.check_mac));
  RETURN_IF_ERROR(Read(config, "prevResult", previous));
  RETURN_IF_ERROR(Read(config, "ipam", ipam));
  RETURN_IF_ERROR(Read(ipam, "type", request.ipam));
  if (std::ranges::count(kVersions, request.version) == 0) {
    return Error(Code::kVersion, absl::StrCat("cniVersion '", request.version, "' is not from ",
                                              kVersions.front(), " to ", kVersions.back()));
  }
  if (!IsName(request.network, 64)) return invalid("name must be 1 to 64 letters, digits and _.-");
  if (!IsName(request.ipam, 255))
    return invalid("ipam.type must name a plugin, such as host-local");
  // A runtime cleans up after a refused ADD with the same configuration.
  if (request.command == "DEL" || request.command == "GC") return absl::OkStatus();
  if (request.is_gateway && request.bridge.size() >= IFNAMSIZ)
    return invalid("with isGateway, bridge names a device, and may have 15 characters");
  if (mtu < 68 || mtu > 16000) return invalid("mtu must be from 68 to 16000");
  if (request.ipam == "dhcp") return Error(Code::kUnsupported, "ipam.type: dhcp is not supported");
  request.mtu = mtu;
  RETURN_IF_ERROR(ReadBandwidth(config, request.bandwidth));
  return ReadMac(config, request);
}

}  // namespace

absl::Status Error(Code code, absl::string_view message) {
  absl::Status status = absl::FailedPreconditionError(message);
  status.SetPayload(kCodePayload, absl::Cord(absl::StrCat(static_cast<int>(code))));
  return status;
}

Code CodeOf(const absl::Status& status) {
  int code = 0;
  const std::string text(status.GetPayload(kCodePayload).value_or(absl::Cord()));
  if (absl::SimpleAtoi(text, &code)) return static_cast<Code>(code);
  return absl::IsUnavailable(status) ? Code::kTryAgain : Code::kOther;
}

absl::StatusOr<Request> Request::Parse(const Json& config) {
  Request request = {.command = Variable("CNI_COMMAND"),
                     .attachment = {Variable("CNI_CONTAINERID"), Variable("CNI_IFNAME")},
                     .netns = Variable("CNI_NETNS"),
                     .plugin_path = Variable("CNI_PATH"),
                     .pod = PodName()};
  request.config = config;
  const auto wrong = [](absl::string_view why) { return Error(Code::kEnvironment, why); };
  const std::string& command = request.command;
  const bool for_network = command == "GC" || command == "STATUS";
  if (!for_network && command != "ADD" && command != "DEL" && command != "CHECK")
    return wrong("CNI_COMMAND must be ADD, DEL, CHECK, GC, STATUS or VERSION");
  if (!config.is_object()) return Error(Code::kUndecodable, "the configuration is no JSON object");
  RETURN_IF_ERROR(ReadConfig(config, request));
  if (const char* since = for_network          ? "1.1.0"
                          : command == "CHECK" ? "0.4.0"
                                               : "";
      request.version < since) {
    return Error(Code::kVersion, absl::StrCat(command, " needs cniVersion ", since));
  }
  if (request.plugin_path.empty()) return wrong("CNI_PATH is not set");
  if (for_network) return request;

  const auto& [container, ifname] = request.attachment;
  if (!IsName(container, 128))
    return wrong("CNI_CONTAINERID must be 1 to 128 letters, digits and _.-");
  if (!IsName(ifname, IFNAMSIZ - 1))
    return wrong("CNI_IFNAME must be 1 to 15 letters, digits and _.-");
  if (command != "DEL" && request.netns.empty()) return wrong("CNI_NETNS is not set");
  return request;
}

}  // namespace flowtier::cni
