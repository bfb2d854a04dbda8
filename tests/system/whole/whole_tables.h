// What the tests of whole tables have in common.

#ifndef FLOWTIER_TESTS_SYSTEM_WHOLE_WHOLE_TABLES_H_
#define FLOWTIER_TESTS_SYSTEM_WHOLE_WHOLE_TABLES_H_

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/system/harness/fixture.h"

namespace flowtier {

// XDP leaves the rules that have two outputs to the tc hook.
inline const Placement kXdpFirst = {"XdpFirst", {"xdp", "tc-bpf"}, {v1::HOOK_XDP}};

inline std::string Blocked(int i) {
  return absl::StrCat("11.", i >> 16, ".", i >> 8 & 0xff, ".", i & 0xff);
}

// Rule N has cookie N + 10, and the one for everything else has 1.
inline std::string Blocklist(int size, const std::string& table = "") {
  std::string rules = table + "cookie=1,priority=0,in_port=1 actions=output:2\n";
  for (int i = 0; i < size; ++i) {
    absl::StrAppend(&rules, table, "cookie=", i + 10, ",ip,nw_src=", Blocked(i), " actions=drop\n");
  }
  return rules;
}

class WholeTableFixture : public PlacementTest {
 protected:
  // Exchange among three hosts, for when only the ports' counters can say how many frames to
  // expect.
  std::vector<PortFrame> ExchangeAll(absl::Span<const PortFrame> inputs) const {
    const auto sent = [&] {
      uint64_t packets = 0;
      for (int port = 1; port <= 3; ++port) packets += StatusOf(host(port).port()).sent_packets();
      return packets;
    };
    const uint64_t before = sent();
    std::vector<PortFrame> out = Exchange(inputs, 0);
    std::ranges::copy(Exchange({}, sent() - before - out.size()), std::back_inserter(out));
    std::ranges::sort(out);
    return out;
  }
};

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_WHOLE_WHOLE_TABLES_H_
