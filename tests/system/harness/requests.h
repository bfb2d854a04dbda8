// Short ways to spell the API's writes, with rules in rule text.
//
//   api.Write(Batch({Insert(RuleOf("tcp actions=2")), Delete(PortOf("p1"))}, "agent"));

#ifndef FLOWTIER_TESTS_SYSTEM_HARNESS_REQUESTS_H_
#define FLOWTIER_TESTS_SYSTEM_HARNESS_REQUESTS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "datapath/text/rule_text.h"
#include "flowtier/v1/switch.pb.h"

namespace flowtier {

struct PortOptions {
  uint32_t number = 0;
  v1::Hook hook = v1::HOOK_AUTO;
  v1::FailMode fail_mode = v1::FAIL_MODE_DROP;
  std::string bridge;
  bool zero_copy = false;
};

v1::Entity RuleOf(const std::string& text, const std::string& bridge = "");
v1::Entity PortOf(const std::string& device, const PortOptions& options = {});
v1::Entity BridgeOf(const std::string& name);
v1::Entity PatchOf(const std::string& name, const std::string& peer, const std::string& bridge,
                   uint32_t number);

// Of the kind that its text begins with.
v1::Entity ResourceOf(const std::string& text, const PortNames& ports = {});

v1::Update Insert(const v1::Entity& entity);
v1::Update Upsert(const v1::Entity& entity);
v1::Update Delete(const v1::Entity& entity);
v1::Update DeleteRules(const std::string& filter);

v1::WriteRequest Batch(const std::vector<v1::Update>& updates, const std::string& owner = "");

// Makes the rules in `text`, one a line, the only ones that `owner` has.
v1::WriteRequest ReplaceRules(const std::string& text, const std::string& owner = "");

// The same for all bridges' rules, and all groups and meters.
struct Pipelines {
  std::string rules;
  std::string groups;
  std::string meters;
  std::map<std::string, std::string> other_bridges;  // Their rules.
};
v1::WriteRequest ReplaceAll(const Pipelines& pipelines);

v1::ExplainRequest ExplainFrame(uint32_t in_port, const std::vector<uint8_t>& frame);

// Rule text as the daemon's replies spell it, and a reply's rule as such text.
std::string Canonical(const std::string& text);
std::string TextOf(const v1::Rule& rule);

}  // namespace flowtier

#endif  // FLOWTIER_TESTS_SYSTEM_HARNESS_REQUESTS_H_
