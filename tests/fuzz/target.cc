// libFuzzer's entry points.

#include "tests/fuzz/target.h"

#include <cstddef>
#include <cstdint>

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  flowtier::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  if (seed % 32 != 0) return LLVMFuzzerMutate(data, size, max_size);
  std::mt19937_64 random(seed);
  return flowtier::MakeSeed(random).copy(reinterpret_cast<char*>(data), max_size);
}
