// Talkers: estimates each IP address's traffic from samples. For one thread at a time.

#ifndef FLOWTIER_CONTROLLER_EXPORT_TALKERS_H_
#define FLOWTIER_CONTROLLER_EXPORT_TALKERS_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "controller/export/sample.h"
#include "datapath/model/types.h"

namespace flowtier {

struct Talker {
  IpAddress address;
  Counts sent;
  Counts received;
};

class Talkers {
 public:
  // It stands for so many `packets`.
  void Add(const Sample& sample, uint64_t packets);

  // By falling bytes.
  std::vector<Talker> Top(size_t count) const;

 private:
  absl::flat_hash_map<IpAddress, Talker> talkers_;
};

}  // namespace flowtier

#endif  // FLOWTIER_CONTROLLER_EXPORT_TALKERS_H_
