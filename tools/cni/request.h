// One call of the plugin, as the runtime makes it, and the errors that it may get back.

#ifndef FLOWTIER_TOOLS_CNI_REQUEST_H_
#define FLOWTIER_TOOLS_CNI_REQUEST_H_

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "datapath/model/types.h"

namespace flowtier::cni {

using Json = nlohmann::json;

inline constexpr std::array kVersions = {"0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"};

// The specification's, and from 100 on the plugin's own.
enum class Code : uint16_t {
  kVersion = 1,
  kUnsupported = 2,
  kEnvironment = 4,
  kUndecodable = 6,
  kConfiguration = 7,
  kTryAgain = 11,
  kUnavailable = 50,
  kOther = 100,
};

absl::Status Error(Code code, absl::string_view message);
// For any error.
Code CodeOf(const absl::Status& status);

// One interface of one container.
struct Attachment {
  std::string container;
  std::string ifname;

  friend bool operator==(const Attachment&, const Attachment&) = default;
};

// The `bandwidth` capability, as the container sees it. A rate of zero is no limit.
struct Bandwidth {
  uint32_t ingress_kbps = 0;
  uint32_t egress_kbps = 0;
  uint32_t egress_burst_kilobits = 0;
};

struct Request {
  // From the environment, and the configuration. It has all that the command needs.
  static absl::StatusOr<Request> Parse(const Json& config);

  std::string command;
  Attachment attachment;
  std::string netns;
  std::string plugin_path;
  std::string pod;  // Its name, if the runtime gives one.
  std::optional<MacAddress> mac;
  Bandwidth bandwidth;

  Json config;  // All of it.
  std::string version;
  std::string network;
  std::string server;
  std::string bridge;
  uint32_t mtu = 0;
  bool is_gateway = false;
  bool masquerade = false;
  bool check_mac = true;  // Whether the container may send only from the MAC address it was given.
  std::string ipam;
  std::string data_dir;
};

}  // namespace flowtier::cni

#endif  // FLOWTIER_TOOLS_CNI_REQUEST_H_
