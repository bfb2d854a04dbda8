// Ipam: the plugin to which addresses are delegated.

#ifndef FLOWTIER_TOOLS_CNI_IPAM_H_
#define FLOWTIER_TOOLS_CNI_IPAM_H_

#include <optional>
#include <string>
#include <vector>

#include "datapath/model/tunnel.h"
#include "tools/cni/request.h"

namespace flowtier::cni {

struct Prefix {
  // As in "10.0.0.0/24", without the host's bits.
  std::string Subnet() const;

  IpAddress address;
  uint8_t length = 0;
  std::optional<IpAddress> gateway;
};

// What matters of a result.
struct Addressing {
  static absl::StatusOr<Addressing> Parse(const Json& result);

  std::vector<Prefix> addresses;
  std::vector<Prefix> routes;  // One that names no gateway has that of an address.
};

class Ipam {
 public:
  // The request must outlive it.
  static absl::StatusOr<Ipam> Find(const Request& request);

  // Returns its result, if any. One from before version 1.1 is spared GC and STATUS.
  absl::StatusOr<Json> Call(const std::string& command, const Attachment& attachment = {}) const;

 private:
  Ipam(const Request& request, std::string program)
      : request_(&request), program_(std::move(program)), version_(request.version) {}

  const Request* request_;
  std::string program_;
  std::string version_;
};

}  // namespace flowtier::cni

#endif  // FLOWTIER_TOOLS_CNI_IPAM_H_
