// Scripts of random TCP connections, without verdicts.
//
// Two plausible endpoints open a connection, exchange data and close it, over a network that loses,
// repeats and reorders segments. A third party injects others, near the edges of the windows and
// far from them. The scripts keep clear of what flowtier deliberately judges otherwise than Linux,
// but for one thing: about one in 1,000 with a third party repeats data beyond the window.

#ifndef FLOWTIER_TESTS_SYSTEM_CONNTRACK_RANDOM_SCRIPT_H_
#define FLOWTIER_TESTS_SYSTEM_CONNTRACK_RANDOM_SCRIPT_H_

#include <cstdint>
#include <string>

namespace flowtier {

// With `inject` false there is no third party.
std::string RandomScript(uint32_t seed, bool inject);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_CONNTRACK_RANDOM_SCRIPT_H_
