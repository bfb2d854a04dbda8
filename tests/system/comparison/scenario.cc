#include "tests/system/comparison/scenario.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/system/comparison/random_rule.h"
#include "tests/system/harness/dice.h"
#include "tests/system/harness/wires.h"

namespace flowtier {
namespace {

constexpr int kTargets = 24;
constexpr int kFramesPerTarget = 5;
constexpr std::array kTables = {0, 1, 7, 253};  // Open vSwitch keeps 254 for itself.

bool IsIpv6(const FrameSpec& spec) { return absl::StrContains(spec.src, ':'); }

// Each of these chooses one aspect of a frame afresh.

void RollPort(Dice& dice, Arrival& arrival) { arrival.port = dice.Between(1, kScenarioPorts); }

void RollMacs(Dice& dice, Arrival& arrival) {
  arrival.spec.eth_src = dice.Pick(pool::kMacs);
  arrival.spec.eth_dst = dice.Pick(pool::kMacs);
}

void RollVlans(Dice& dice, Arrival& arrival) {
  arrival.spec.vlans.resize(dice.Pick({0, 0, 0, 1, 1, 2}));
  for (VlanTag& tag : arrival.spec.vlans) {
    tag.tpid = dice.Pick(pool::kVlanTypes);
    tag.tci = dice.Pick(pool::kVlanIds);
    tag.tci |= dice.Pick(pool::kVlanPriorities) << 13;
  }
}

void RollAddresses(Dice& dice, Arrival& arrival) {
  const bool ipv6 = IsIpv6(arrival.spec);
  for (std::string* address : {&arrival.spec.src, &arrival.spec.dst}) {
    *address = ipv6 ? dice.Pick(pool::kIpv6) : dice.Pick(pool::kIpv4);
  }
}

void RollIpFields(Dice& dice, Arrival& arrival) {
  arrival.spec.tos = dice.Pick(pool::kDscps) << 2;
  arrival.spec.tos |= dice.Between(0, 3);
  arrival.spec.ttl = dice.Pick(pool::kTtls);
  arrival.spec.flow_label = dice.Pick(pool::kFlowLabels);
}

void RollPorts(Dice& dice, Arrival& arrival) {
  FrameSpec& spec = arrival.spec;
  const bool icmp = spec.proto == IPPROTO_ICMP || spec.proto == IPPROTO_ICMPV6;
  spec.src_port = icmp ? dice.Pick(pool::kIcmpTypes) : dice.Pick(pool::kPorts);
  spec.dst_port = icmp ? dice.Pick(pool::kIcmpCodes) : dice.Pick(pool::kPorts);
  spec.tcp_flags = dice.Pick({0x002, 0x012, 0x010, 0x018, 0x011, 0x004, 0x1c0});
}

void RollProtocol(Dice& dice, Arrival& arrival) {
  const int icmp = IsIpv6(arrival.spec) ? int{IPPROTO_ICMPV6} : IPPROTO_ICMP;
  constexpr int kExperimental = 253;
  arrival.spec.proto =
      dice.Pick<int>({IPPROTO_TCP, IPPROTO_TCP, IPPROTO_TCP, IPPROTO_UDP, IPPROTO_UDP, IPPROTO_UDP,
                      IPPROTO_SCTP, icmp, kExperimental});
  RollPorts(dice, arrival);
}

void RollLayout(Dice& dice, Arrival& arrival) {
  FrameSpec& spec = arrival.spec;
  spec.option_words = dice.Pick({0, 0, 0, 1, 10});
  spec.extensions.resize(dice.Pick({0, 0, 0, 1, 1, 2, 3}));
  for (uint8_t& type : spec.extensions) {
    type = dice.Pick<int>({IPPROTO_HOPOPTS, IPPROTO_DSTOPTS, IPPROTO_ROUTING, IPPROTO_AH});
    // QEMU's igb takes this header's length to be in units of 8 bytes, and may not send the frame.
    if (type == IPPROTO_AH && !WireKinds().empty()) type = IPPROTO_DSTOPTS;
  }
  spec.fragment =
      dice.Percent(80) ? Fragment::kNo : dice.Pick({Fragment::kFirst, Fragment::kLater});
  spec.udp_checksum = dice.Percent(70);
  spec.payload.assign(dice.Pick({0, 1, 18, 300, 1200}), 'x');
  spec.padding = dice.Pick({0, 0, 0, 7});
}

constexpr std::array kRolls = {RollPort,     RollMacs,     RollVlans, RollAddresses,
                               RollIpFields, RollProtocol, RollPorts, RollLayout};

Arrival RandomArrival(Dice& dice) {
  Arrival arrival;
  const int kind = dice.Between(1, 100);
  if (kind <= 5) {
    arrival.spec.eth_type = dice.Pick({0x88cc, 0x9000});
  } else if (kind <= 17) {
    arrival.spec.arp = dice.Pick(pool::kArpOperations);
  } else if (kind <= 55) {
    arrival.spec.src = pool::kIpv6[0];
  }
  for (const auto roll : kRolls) roll(dice, arrival);
  return arrival;
}

// Steers clear of two faults in how Open vSwitch rewrites addresses. edits_test.cc covers both
// cases.
FrameSpec SafeForOvs(FrameSpec spec, const std::string& rules) {
  // It damages a later fragment's payload, unless that is too short for a transport header.
  if (spec.fragment == Fragment::kLater) {
    spec.payload.clear();
    if (spec.proto == IPPROTO_ICMPV6) spec.proto = IPPROTO_UDP;
  }
  // Behind a routing header, it leaves the checksum as it is even for a new source.
  if (absl::StrContains(rules, "->ipv6_src")) {
    std::ranges::replace(spec.extensions, IPPROTO_ROUTING, IPPROTO_DSTOPTS);
  }
  return spec;
}

// No two rules of a table have the same priority, since Open vSwitch leaves ties undefined.
std::string RandomRules(Dice& dice, const std::vector<Arrival>& targets) {
  std::string rules;
  int cookie = 0;
  const int last = dice.Between(1, kTables.size() - 1);
  for (int stage = 0; stage <= last; ++stage) {
    const auto add = [&](int priority, const Arrival* target, int chance_to_go_on) {
      std::optional<int> next;
      if (stage < last && dice.Percent(chance_to_go_on))
        next = kTables[dice.Between(stage + 1, last)];
      absl::StrAppend(&rules, "cookie=", ++cookie, ",table=", kTables[stage],
                      ",priority=", priority, ",", RandomRule(dice, target, next), "\n");
    };
    for (int priority = dice.Between(6, 20); priority > 0; --priority) {
      add(priority * 3000, &targets[dice.Between(0, kTargets - 1)], 60);
    }
    if (stage == 0 || dice.Percent(75)) add(0, nullptr, 90);
  }
  return rules;
}

// A stage may have a conjunction, whose clauses have a priority to themselves.
std::string RandomServiceRules(Dice& dice, const std::vector<Arrival>& targets,
                               const std::vector<int>& tables, bool first_bridge, int& cookie) {
  std::string rules;
  for (auto table = tables.begin(); table != tables.end(); ++table) {
    const auto add = [&](int priority, const std::string& rest) {
      absl::StrAppend(&rules, "cookie=", ++cookie, ",table=", *table, ",priority=", priority, ",",
                      rest, "\n");
    };
    const auto rule = [&](const Arrival* target) {
      return RandomServiceRule(dice, target, {table + 1, tables.end()}, first_bridge);
    };
    for (int priority = dice.Between(3, 9); priority > 0; --priority)
      add(priority * 3000, rule(&targets[dice.Between(0, kTargets - 1)]));
    add(0, rule(nullptr));

    const int priority = dice.Between(1, 9) * 3000 + 1;
    for (int pair = 0; pair < 3; ++pair) {
      const Arrival& target = targets[dice.Between(0, kTargets - 1)];
      for (const int clause : {1, 2}) {
        // The spare register keeps two clauses from having one key.
        const std::string match = RandomMatch(dice, target);
        add(priority, absl::StrCat("reg7=0/", 2 * pair + clause, ",", match,
                                   " actions=conjunction(9,", clause, "/2)"));
      }
    }
    add(priority, "conj_id=9" + rule(nullptr));
  }
  return rules;
}

std::vector<Arrival> RandomTargets(Dice& dice) {
  std::vector<Arrival> targets(kTargets);
  for (Arrival& target : targets) target = RandomArrival(dice);
  return targets;
}

void AddFrames(Dice& dice, const std::vector<Arrival>& targets, Scenario& scenario) {
  // Each target, and then near misses: those are what a flow with too wide a mask gets wrong.
  for (const Arrival& target : targets) {
    for (int i = 0; i < kFramesPerTarget; ++i) {
      Arrival arrival = target;
      if (i > 0) dice.Pick(kRolls)(dice, arrival);
      scenario.frames.push_back(
          {arrival.port, Numbered(SafeForOvs(arrival.spec, scenario.rules + scenario.second_rules),
                                  scenario.frames.size())});
    }
  }
}

}  // namespace

Scenario RandomScenario(uint32_t seed) {
  Dice dice(seed);
  const std::vector<Arrival> targets = RandomTargets(dice);
  Scenario scenario = {.rules = RandomRules(dice, targets)};
  AddFrames(dice, targets, scenario);
  return scenario;
}

Scenario RandomServices(uint32_t seed) {
  Dice dice(seed);
  const std::vector<Arrival> targets = RandomTargets(dice);
  int cookie = 0;
  Scenario scenario;
  scenario.rules = RandomServiceRules(dice, targets, {0, 1, 7}, true, cookie);
  scenario.second_rules = RandomServiceRules(dice, targets, {0, 3}, false, cookie);

  // What comes back from the second bridge does not go there again.
  for (const int patch : {5, 6}) {
    absl::StrAppend(&scenario.rules, "cookie=", ++cookie, ",priority=60000,in_port=", patch,
                    " actions=output:", patch - 2, "\n");
  }
  scenario.groups =
      "group_id=1,type=all,bucket=mod_dl_dst:02:00:00:00:09:09,output:2,"
      "bucket=output:3,mod_dl_src:02:00:00:00:08:08,bucket=output:4\n"
      "group_id=2,type=indirect,bucket=load:1->reg0[],output:5\n"
      "group_id=3,type=ff,bucket=watch_port:9,output:9,"
      "bucket=watch_port:2,output:2,bucket=watch_port:3,output:3\n";
  AddFrames(dice, targets, scenario);
  return scenario;
}

}  // namespace flowtier
