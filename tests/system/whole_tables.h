// What the tests of whole tables have in common.

#ifndef FLOWTIER_TESTS_SYSTEM_WHOLE_TABLES_H_
#define FLOWTIER_TESTS_SYSTEM_WHOLE_TABLES_H_

#include <string>

#include "absl/strings/str_cat.h"
#include "tests/system/fixture.h"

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

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_WHOLE_TABLES_H_
