// The middle and the extremes of some measurements.

#ifndef FLOWTIER_TOOLS_BENCH_SPREAD_H_
#define FLOWTIER_TOOLS_BENCH_SPREAD_H_

#include <algorithm>
#include <vector>

namespace flowtier::bench {

struct Spread {
  double min = 0;
  double median = 0;
  double max = 0;
};

// There must be some.
inline Spread SpreadOf(std::vector<double> values) {
  std::ranges::sort(values);
  const size_t count = values.size();
  return {.min = values.front(),
          .median = (values[(count - 1) / 2] + values[count / 2]) / 2,
          .max = values.back()};
}

}  // namespace flowtier::bench

#endif  // FLOWTIER_TOOLS_BENCH_SPREAD_H_
