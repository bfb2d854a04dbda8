// ClassBench's filter sets: five-tuple filters with prefixes and port ranges, the best first.

#ifndef FLOWTIER_TOOLS_BENCH_PLAN_CLASSBENCH_H_
#define FLOWTIER_TOOLS_BENCH_PLAN_CLASSBENCH_H_

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/bench/wire_layout.h"

namespace flowtier::bench {

struct Filter {
  struct Range {
    uint32_t first;
    uint32_t last;
  };

  Range source;
  Range destination;
  Range source_port;
  Range destination_port;
  Range protocol;

  // The matches, in rule text, that together cover it. Only TCP and UDP are taken to have ports.
  std::vector<std::string> Matches() const;
  ft_wire_packet RandomPacket(std::mt19937& random) const;
};

// The last column, of flags, is ignored. Errors begin with "`name`:LINE: ".
absl::StatusOr<std::vector<Filter>> ParseClassBench(absl::string_view text, absl::string_view name);
absl::StatusOr<std::vector<Filter>> ReadClassBench(const std::string& path);

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_PLAN_CLASSBENCH_H_
