// Rates, for people to read.

#ifndef FLOWTIER_DATAPATH_TEXT_RATE_TEXT_H_
#define FLOWTIER_DATAPATH_TEXT_RATE_TEXT_H_

#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"

namespace flowtier {

// "0", "0.4", "40", "9,100".
inline std::string FormatRate(double rate) {
  if (rate < 9.95) return absl::StrCat(std::round(10 * rate) / 10);
  std::string digits = absl::StrCat(std::llround(rate));
  for (int at = digits.size() - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TEXT_RATE_TEXT_H_
