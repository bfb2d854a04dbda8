// Collectors: the UDP sockets of one export. They never block. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_EXPORT_COLLECTORS_H_
#define FLOWTIER_CONTROLLER_EXPORT_COLLECTORS_H_

#include <optional>
#include <string>
#include <vector>

#include "datapath/base/posix.h"
#include "datapath/model/resource.h"

namespace flowtier {

class Collectors {
 public:
  // Fits any path, with room for a tunnel's headers.
  static constexpr size_t kMessageBytes = 1200;

  Collectors(const std::vector<ExportSpec::Collector>& collectors, uint16_t usual_port);

  void Send(absl::string_view message);

  // The address that it sends from. Unset while there is no route to any collector.
  std::optional<IpAddress> OwnAddress();

  // Why the last message failed for some collector. Empty if it did not.
  const std::string& Error() const { return error_; }

 private:
  struct Socket {
    // It is connected anew after a failure that lasts, in case the route has changed.
    bool Connect();

    ExportSpec::Collector to;
    Descriptor descriptor;
  };

  std::vector<Socket> sockets_;
  std::string error_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_EXPORT_COLLECTORS_H_
