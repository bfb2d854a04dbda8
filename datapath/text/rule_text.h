// Rule text, in and out. The syntax is Open vSwitch's; docs/rules.md lists the differences.
//
// Errors are InvalidArgument, and name the offending word and a near one if there is any.
// Thread-safe.

#ifndef FLOWTIER_DATAPATH_TEXT_RULE_TEXT_H_
#define FLOWTIER_DATAPATH_TEXT_RULE_TEXT_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "datapath/model/resource.h"
#include "datapath/model/rule.h"

namespace flowtier {

// The ports that text may name.
using PortNames = absl::flat_hash_map<std::string, PortNumber>;

// "table=1,priority=5,tcp,tp_dst=80 actions=output:2". The result is valid.
absl::StatusOr<RuleSpec> ParseRule(absl::string_view text, const PortNames& ports = {});

// "table=1,cookie=7/-1,tcp": what `rule del` and `rule list` take.
absl::StatusOr<RuleFilter> ParseRuleFilter(absl::string_view text, const PortNames& ports = {});

// A state that `ct` can give a packet: "trk,est", "est|rpl" or "+trk+new". kCtTracked is implied.
absl::StatusOr<uint32_t> ParseCtState(absl::string_view flags);

inline constexpr size_t kMaxLineBytes = 1 << 20;

struct RuleLine {
  int line;  // From 1.
  RuleSpec rule;
};

// A whole file, as people have them. Errors begin with "`file_name`:LINE: ".
absl::StatusOr<std::vector<RuleLine>> ParseRuleFile(absl::string_view contents,
                                                    absl::string_view file_name,
                                                    const PortNames& ports = {},
                                                    int first_line = 1);

// ParseRule reads back exactly the rule that FormatRule was given. `statistics`, such as
// "n_packets=3, n_bytes=180", goes before the priority.
std::string FormatRule(const RuleSpec& rule, absl::string_view statistics = "");
std::string FormatMatch(const Match& match);
std::string FormatActions(const Actions& actions);

// "group_id=1,type=all,bucket=output:1", "meter=1,pktps,band=type=drop,rate=100" or
// "zone=1,limit=10". The result is valid, and FormatResource is the inverse.
absl::StatusOr<ResourceSpec> ParseResource(ResourceKind kind, absl::string_view text,
                                           const PortNames& ports = {});
std::string FormatResource(const ResourceSpec& spec);

struct ResourceLine {
  int line;
  ResourceSpec spec;
};

// As ParseRuleFile. It takes the output of `ovs-ofctl dump-groups` and `dump-meters`.
absl::StatusOr<std::vector<ResourceLine>> ParseResourceFile(ResourceKind kind,
                                                            absl::string_view contents,
                                                            absl::string_view file_name,
                                                            const PortNames& ports = {},
                                                            int first_line = 1);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TEXT_RULE_TEXT_H_
