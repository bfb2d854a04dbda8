#include "controller/whole/table_profile.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "offload/bpf/whole_table.h"

namespace flowtier {
namespace {

// Whether it has one IP address, and otherwise at most the port, tags and protocol.
bool IsForAnAddress(FlowKey mask) {
  using enum Field;
  mask.words[0] = mask.ip_proto = 0;
  return mask.Any() &&
         std::ranges::any_of(std::array{kIpv4Src, kIpv4Dst, kIpv6Src, kIpv6Dst},
                             [&](Field field) { return Describe(field).Mask().Covers(mask); });
}

}  // namespace

TableProfile::TableProfile(const Classifier& table) : rules_(table.Size()) {
  table.ForEachShape([&](const Classifier::Shape& shape, size_t rules) {
    shapes_[{shape.priority, shape.mask, !shape.only_headers}] += rules;
  });
}

void TableProfile::Add(const RuleSpec& rule) {
  ++rules_;
  ++shapes_[ShapeOf(rule)];
}

void TableProfile::Remove(const RuleSpec& rule) {
  --rules_;
  const auto shape = shapes_.find(ShapeOf(rule));
  if (--shape->second == 0) shapes_.erase(shape);
}

std::string TableProfile::WhyNot(size_t most_rules) const {
  if (rules_ > most_rules) {
    return absl::StrCat("it has more than ", most_rules, " rules (--whole-rules)");
  }
  if (shapes_.size() > WholeTable::kMostSubtables) {
    return absl::StrCat("its rules have ", shapes_.size(),
                        " combinations of priority and mask, and may have ",
                        WholeTable::kMostSubtables);
  }
  if (shapes_.size() == 1) return "no rule is an exception to another, so each can be a flow";
  size_t for_addresses = 0;
  for (const auto& [shape, rules] : shapes_) {
    const auto& [priority, mask, needs_translation] = shape;
    const auto rule = absl::StrCat("a rule of priority ", priority);
    if (needs_translation) {
      return rule + " is a clause, or matches on a register or another field that is no header";
    }
    if ((mask.ip_ttl | mask.tcp_flags) != 0) return rule + " matches on the TTL or TCP's flags";
    if (IsForAnAddress(mask)) for_addresses += rules;
  }
  if (for_addresses >= rules_ - rules_ / 10) return "";
  return "fewer than 90% of its rules are for one address or prefix";
}

}  // namespace flowtier
