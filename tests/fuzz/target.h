// What each fuzz target defines, and how it says that a property does not hold.

#ifndef FLOWTIER_TESTS_FUZZ_TARGET_H_
#define FLOWTIER_TESTS_FUZZ_TARGET_H_

#include <cstdlib>
#include <iostream>
#include <random>
#include <string>

#include "absl/strings/string_view.h"

namespace flowtier {

// Gives the product one input.
void Fuzz(absl::string_view input);

// A valid input, for the fuzzer to start from. These take the place of a stored corpus.
std::string MakeSeed(std::mt19937_64& random);

inline void Require(bool holds, absl::string_view property, absl::string_view details = "") {
  if (holds) return;
  std::cerr << "It is not true that " << property << ". " << details << '\n';
  std::abort();
}

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_FUZZ_TARGET_H_
