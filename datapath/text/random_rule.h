// For tests: valid rules from all over the space that the API can express.

#ifndef FLOWTIER_DATAPATH_TEXT_RANDOM_RULE_H_
#define FLOWTIER_DATAPATH_TEXT_RANDOM_RULE_H_

#include <random>

#include "datapath/model/rule.h"

namespace flowtier {

RuleSpec RandomRule(std::mt19937_64& random);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TEXT_RANDOM_RULE_H_
