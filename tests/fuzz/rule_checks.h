// What must be true of every rule that the product accepts, however it was written.

#ifndef FLOWTIER_TESTS_FUZZ_RULE_CHECKS_H_
#define FLOWTIER_TESTS_FUZZ_RULE_CHECKS_H_

#include "datapath/model/rule.h"

namespace flowtier {

// It reads back the same from its text and from its message, which is how it is exported and
// stored, and a packet can run through it.
void CheckAcceptedRule(const RuleSpec& rule);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_FUZZ_RULE_CHECKS_H_
