#include "offload/bpf/near_indices.h"

#include <gtest/gtest.h>

namespace flowtier {
namespace {

TEST(NearIndicesTest, GivesEachOnceFromTheWantedOneOnAndAround) {
  for (const uint32_t size : {10, 64, 200}) {
    NearIndices indices(size);
    const uint32_t wanted = size - 3;
    for (uint32_t i = 0; i < size; ++i) EXPECT_EQ(indices.Take(wanted), (wanted + i) % size);
    EXPECT_EQ(indices.Available(), 0);
    indices.Free(4);
    indices.Free(1);
    EXPECT_EQ(indices.Available(), 2);
    EXPECT_EQ(indices.Take(2), 4);
    EXPECT_EQ(indices.Take(2), 1);
  }
}

}  // namespace
}  // namespace flowtier
