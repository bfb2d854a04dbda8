#include "datapath/base/slab.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace flowtier {
namespace {

TEST(SlabTest, KeepsAddressesFillsTheFirstGapAndVisitsEachObjectOnceInEveryStage) {
  using Id = Slab<std::shared_ptr<int>>::Id;
  const auto token = std::make_shared<int>();
  Slab<std::shared_ptr<int>> slab;
  std::map<Id, const void*> model;
  std::mt19937 random(1);
  for (int step = 0; step < 4000; ++step) {
    const bool growing = step / 500 % 2 == 0;
    if (model.empty() || random() % 10 < (growing ? 9 : 1)) {
      Id gap = 0;
      while (model.contains(gap)) ++gap;
      ASSERT_EQ(slab.Add(), gap);
      ASSERT_EQ(slab[gap], nullptr);
      model[gap] = &(slab[gap] = token);
    } else {
      const auto victim = std::next(model.begin(), random() % model.size());
      slab.Erase(victim->first);
      model.erase(victim);
    }
    ASSERT_EQ(token.use_count(), model.size() + 1);

    auto first = model.begin();
    auto second = model.begin();
    slab.ForEach([&](const auto& object) { ASSERT_EQ(&object, first++->second); },
                 [&](const auto& object) { ASSERT_EQ(&object, second++->second); });
    ASSERT_TRUE(first == model.end() && second == model.end());
  }
}

}  // namespace
}  // namespace flowtier
