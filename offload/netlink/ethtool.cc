#include "offload/netlink/ethtool.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "datapath/base/status_macros.h"
#include "offload/netlink/namespace_finder.h"

namespace flowtier {
namespace {

constexpr size_t kBlockBits = 32;

// A request whose last member is an array of some length.
template <typename Request>
class Flexible {
 public:
  Flexible(uint32_t command, size_t array_bytes) : words_((sizeof(Request) + array_bytes) / 8 + 1) {
    Get()->cmd = command;
  }
  Request* Get() { return reinterpret_cast<Request*>(words_.data()); }
  Request* operator->() { return Get(); }

 private:
  std::vector<uint64_t> words_;
};

template <typename Request>
Flexible<Request> FeatureRequest(uint32_t command, size_t features) {
  const size_t blocks = (features + kBlockBits - 1) / kBlockBits;
  Flexible<Request> request(command, blocks * sizeof(std::declval<Request>().features[0]));
  request->size = blocks;
  return request;
}

std::string TextIn(std::span<const char> field) {
  return {field.data(), strnlen(field.data(), field.size())};
}

}  // namespace

absl::StatusOr<Ethtool> Ethtool::Open() {
  Descriptor fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!fd) return SystemError("open a socket");
  return Ethtool(std::move(fd));
}

absl::StatusOr<Ethtool> Ethtool::OpenIn(int namespace_fd) {
  absl::StatusOr<Ethtool> result;
  RETURN_IF_ERROR(RunInNamespace(namespace_fd, [&] { return (result = Open()).status(); }));
  return result;
}

absl::Status Ethtool::Call(const std::string& device, void* request) const {
  ifreq call{};
  device.copy(call.ifr_name, IFNAMSIZ - 1);
  call.ifr_data = static_cast<char*>(request);
  if (ioctl(socket_.Get(), SIOCETHTOOL, &call) >= 0) return absl::OkStatus();
  return SystemError(absl::StrCat("read or change the offloads of ", device));
}

// They are the same for every device.
absl::StatusOr<Ethtool::Names> Ethtool::FeatureNames(const std::string& device) const {
  if (!feature_names_.empty()) return Names(feature_names_);
  Flexible<ethtool_sset_info> sizes(ETHTOOL_GSSET_INFO, sizeof(uint32_t));
  sizes->sset_mask = 1 << ETH_SS_FEATURES;
  RETURN_IF_ERROR(Call(device, sizes.Get()));
  const size_t count = sizes->data[0];

  Flexible<ethtool_gstrings> strings(ETHTOOL_GSTRINGS, count * ETH_GSTRING_LEN);
  strings->string_set = ETH_SS_FEATURES;
  strings->len = count;
  RETURN_IF_ERROR(Call(device, strings.Get()));
  for (size_t i = 0; i < count; ++i) {
    const auto* name = reinterpret_cast<const char*>(strings->data + i * ETH_GSTRING_LEN);
    feature_names_.push_back(TextIn({name, ETH_GSTRING_LEN}));
  }
  return Names(feature_names_);
}

absl::StatusOr<Features> Ethtool::ActiveFeatures(const std::string& device) const {
  return GetFeatures(device, true);
}

absl::StatusOr<Features> Ethtool::ChangeableFeatures(const std::string& device) const {
  return GetFeatures(device, false);
}

std::string Ethtool::Driver(const std::string& device) const {
  ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
  return Call(device, &info).ok() ? TextIn(info.driver) : "";
}

std::string Ethtool::BusAddress(const std::string& device) const {
  ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
  return Call(device, &info).ok() ? TextIn(info.bus_info) : "";
}

absl::StatusOr<Features> Ethtool::GetFeatures(const std::string& device, bool active) const {
  ASSIGN_OR_RETURN(const Names names, FeatureNames(device));
  auto request = FeatureRequest<ethtool_gfeatures>(ETHTOOL_GFEATURES, names.size());
  RETURN_IF_ERROR(Call(device, request.Get()));
  Features features;
  for (size_t i = 0; i < names.size(); ++i) {
    const ethtool_get_features_block& block = request->features[i / kBlockBits];
    if (((active ? block.active : block.available) >> (i % kBlockBits) & 1) != 0)
      features.insert(names[i]);
  }
  return features;
}

absl::Status Ethtool::SetFeatures(const std::string& device, const Features& features,
                                  bool on) const {
  if (features.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Names names, FeatureNames(device));
  auto request = FeatureRequest<ethtool_sfeatures>(ETHTOOL_SFEATURES, names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (!features.contains(names[i])) continue;
    ethtool_set_features_block& block = request->features[i / kBlockBits];
    block.valid |= 1U << (i % kBlockBits);
    if (on) block.requested = block.valid;
  }
  return Call(device, request.Get());
}

std::optional<Channels> Ethtool::GetChannels(const std::string& device) const {
  ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
  if (!Call(device, &channels).ok()) return std::nullopt;
  return Channels{.receive = std::max(channels.rx_count + channels.combined_count, 1U),
                  .send = std::max(channels.tx_count + channels.combined_count, 1U),
                  .most = std::max({channels.max_rx, channels.max_combined, 1U}),
                  .combined = channels.combined_count != 0};
}

}  // namespace flowtier
