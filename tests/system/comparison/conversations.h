// Scripted conversations for the features that keep state. Each has frames that pass, and some that
// must not.

#ifndef FLOWTIER_TESTS_SYSTEM_COMPARISON_CONVERSATIONS_H_
#define FLOWTIER_TESTS_SYSTEM_COMPARISON_CONVERSATIONS_H_

#include <map>
#include <string>

#include "tests/system/comparison/scenario.h"

namespace flowtier {

// By name.
std::map<std::string, Scenario> Conversations();

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_COMPARISON_CONVERSATIONS_H_
