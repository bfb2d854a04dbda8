// The match and the actions of one random rule.

#ifndef FLOWTIER_TESTS_SYSTEM_COMPARISON_RANDOM_RULE_H_
#define FLOWTIER_TESTS_SYSTEM_COMPARISON_RANDOM_RULE_H_

#include <optional>
#include <string>
#include <vector>

#include "tests/system/harness/dice.h"
#include "tools/frames/frames.h"

namespace flowtier {

// A frame to be built, and the port that it comes in by.
struct Arrival {
  int port = 1;
  FrameSpec spec;
};

// "MATCH actions=ACTIONS", where the match takes in `target`, or every frame if there is none.
// The actions end by going to `next_table`, if that is set.
std::string RandomRule(Dice& dice, const Arrival* target, std::optional<int> next_table);

// The same with services, which may lead to the `later` tables and, if `first_bridge`, to groups 1
// to 3.
std::string RandomServiceRule(Dice& dice, const Arrival* target, const std::vector<int>& later,
                              bool first_bridge);

// A match alone.
std::string RandomMatch(Dice& dice, const Arrival& target);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_COMPARISON_RANDOM_RULE_H_
