// Ethtool: a device's offloads and queues, in the namespace where the object was opened. For one
// thread at a time.

#ifndef FLOWTIER_OFFLOAD_NETLINK_ETHTOOL_H_
#define FLOWTIER_OFFLOAD_NETLINK_ETHTOOL_H_

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "datapath/base/posix.h"

namespace flowtier {

// By the kernel's names for them, such as "rx-gro".
using Features = std::set<std::string, std::less<>>;

// A device's queues.
struct Channels {
  uint32_t receive = 1;
  uint32_t send = 1;
  uint32_t most = 1;      // That it can receive on.
  bool combined = false;  // Each channel is a queue of either kind.

  friend bool operator==(const Channels&, const Channels&) = default;
};

class Ethtool {
 public:
  // In the calling thread's namespace, or in the one that an open namespace file refers to.
  static absl::StatusOr<Ethtool> Open();
  static absl::StatusOr<Ethtool> OpenIn(int namespace_fd);

  absl::StatusOr<Features> ActiveFeatures(const std::string& device) const;
  absl::StatusOr<Features> ChangeableFeatures(const std::string& device) const;

  // Each is empty if the driver does not tell.
  std::string Driver(const std::string& device) const;
  std::string BusAddress(const std::string& device) const;

  // The device keeps those that it cannot change; ActiveFeatures tells.
  absl::Status SetFeatures(const std::string& device, const Features& features, bool on) const;

  // Unset if the driver does not tell.
  std::optional<Channels> GetChannels(const std::string& device) const;

 private:
  using Names = std::span<const std::string>;

  explicit Ethtool(Descriptor socket) : socket_(std::move(socket)) {}

  absl::StatusOr<Features> GetFeatures(const std::string& device, bool active) const;
  absl::Status Call(const std::string& device, void* request) const;
  absl::StatusOr<Names> FeatureNames(const std::string& device) const;

  Descriptor socket_;
  mutable std::vector<std::string> feature_names_;
};

}  // namespace flowtier

#endif  // FLOWTIER_OFFLOAD_NETLINK_ETHTOOL_H_
