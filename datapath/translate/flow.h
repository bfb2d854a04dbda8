// Flow: the cached result of running one packet through all tables.
//
// Its mask has every bit that the tables consulted, including those that ruled out rules of higher
// priority. So flows need no priorities: any that overlap agree, and any subset can sit in any
// tier. A Flow is immutable and shared between threads.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_FLOW_H_
#define FLOWTIER_DATAPATH_TRANSLATE_FLOW_H_

#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "datapath/model/changes.h"
#include "datapath/model/drop_reason.h"
#include "datapath/model/rule.h"
#include "datapath/model/tunnel.h"
#include "datapath/packet/edit.h"

namespace flowtier {

struct Stage;
using StagePtr = std::shared_ptr<const Stage>;

// What `controller(pause)` has left of one list of actions.
struct PausedActions {
  uint8_t table = 0;  // These three are its rule's.
  uint64_t cookie = 0;
  std::string owner;
  Actions actions;

  friend bool operator==(const PausedActions&, const PausedActions&) = default;
};

// All of a packet-in but the packet.
struct PacketInContext {
  // OpenFlow tells these apart. A table-miss rule has priority 0 and matches everything.
  enum class Origin : uint8_t { kRule, kTableMissRule, kNoRule };

  action::Controller action;
  std::string bridge;
  PortNumber in_port;
  uint8_t table;
  uint64_t cookie;
  MetadataKey metadata;
  std::vector<PausedActions> continuation;  // Innermost first.
  std::vector<FieldValue> stack;            // Of a paused packet, from the bottom.
  Origin origin = Origin::kNoRule;
  action::Sample sample = {};  // If that is the reason. Then `in_port` is a PortId.

  friend bool operator==(const PacketInContext&, const PacketInContext&) = default;
};

// Edits the packet as the previous step left it, then sends a copy somewhere, or perhaps a sample.
// Or it runs a meter.
// Or, as its flow's only step, it leads to the next stage.
struct Step {
  enum class Target : uint8_t { kPort, kHost, kController, kMeter, kStage, kSample };

  static constexpr uint8_t kSameTuple = UINT8_MAX;

  // One whose reach translation has yet to find.
  bool IsOpenMeter() const { return target == Target::kMeter && metered == 0; }

  // Whether its port has sent all the packets that the flow has counted.
  bool SendsEveryPacket() const { return target == Target::kPort && !behind_meter; }

  Target target;
  // Before the edit, the packet gets the addresses and ports that the stage of this depth has left.
  uint8_t tuple_from = kSameTuple;
  PortId port{};            // For kHost, the ingress port.
  uint16_t meter : 14 = 0;  // Its slot.
  bool observes : 1 =
      false;  // It is a mirror's or a sample, and so says nothing of the packet's fate.
  bool behind_meter : 1 = false;  // For kPort: whoever runs it counts the packets it sends.
  uint16_t metered = 0;           // How many of the next steps send nothing if it drops the packet.
  uint16_t queue = 0;             // For kPort.
  std::shared_ptr<const Edit> edit;                  // Null if there is none.
  std::shared_ptr<const PacketInContext> packet_in;  // For kController and kSample.
  Boxed<Encap> encap;                                // For a tunnel port.

  friend bool operator==(const Step& a, const Step& b) {
    const auto same = [](const auto& x, const auto& y) { return x && y ? *x == *y : x == y; };
    return a.target == b.target && a.tuple_from == b.tuple_from && a.port == b.port &&
           a.meter == b.meter && a.observes == b.observes && a.metered == b.metered &&
           a.queue == b.queue && same(a.edit, b.edit) && same(a.packet_in, b.packet_in) &&
           a.encap == b.encap;
  }
};

using Steps = absl::InlinedVector<Step, 1>;

// The registers and `metadata`, which are the same for all of a flow's packets, as 32-bit words.
using Registers = std::array<uint32_t, 18>;

inline Registers RegistersOf(const MetadataKey& key) {
  static_assert(offsetof(MetadataLayout, metadata) + sizeof(key.metadata) == sizeof(Registers));
  return Load<Registers>(reinterpret_cast<const uint8_t*>(key.words));
}

// One of those words has got a new value, and then some tables have been searched.
struct RegisterChange {
  uint64_t tables;
  uint32_t word;
  uint32_t value;

  friend bool operator==(const RegisterChange&, const RegisterChange&) = default;
};

// What a verdict rests on, besides the rules that matched.
struct Basis {
  FlowKey consulted;  // Every packet that agrees with the key on these bits gets the same verdict.

  // What it would take to change the verdict, besides removing one of those rules.
  FlowKey rewritten;                 // Bits that some table saw changed.
  uint64_t tables = 0;               // The TableBit of each table that was searched.
  bool depends_on_port_set = false;  // It floods, or names a port that does not exist.
  bool uses_resources = false;       // Groups or meters.
  bool crosses_bridges = false;
  std::vector<RegisterChange> registers;  // From zero. Empty if every table saw them so.

  static constexpr uint64_t TableBit(uint8_t table) { return uint64_t{1} << (table % 64); }

  friend bool operator==(const Basis&, const Basis&) = default;
};

// A million flows may have a handful of bases between them, so equal ones are usually one object.
std::shared_ptr<const Basis> Share(Basis basis);

inline constexpr uint16_t kAnyLength = UINT16_MAX;

// What only some verdicts have.
struct Dependencies {
  const char* uncacheable = nullptr;  // Why it holds for this packet alone, and so makes no flow.
  absl::InlinedVector<Dependency, 3> state;
  std::vector<RulePtr> learned;  // The rules that its packets would learn again.

  // Whom else its packets count for.
  std::vector<std::pair<PortId, PortId>> patches;      // From and to.
  std::vector<std::shared_ptr<SharedCounts>> buckets;  // And mirrors.
  std::vector<DropReason> lost_copies;  // Those that were dropped, while others were sent.

  StagePtr stage;          // That it belongs to. Null for the first, which is a packet's arrival.
  StagePtr next;           // That it leads to.
  bool flattened = false;  // It is all the stages of one direction of a connection, as one flow.
  uint16_t longest = kAnyLength;  // Of the frames that it holds for, without an outer VLAN tag.

  bool Any() const {
    return uncacheable != nullptr || longest != kAnyLength || stage != nullptr || next != nullptr ||
           !state.empty() || !learned.empty() || !patches.empty() || !buckets.empty() ||
           !lost_copies.empty();
  }
};

// What the tables make of a packet.
struct Verdict {
  Steps steps;
  DropReason drop_reason = DropReason::kRule;  // Meaningful if there are no steps.
  absl::InlinedVector<RulePtr, 2> rules;       // Those that matched, in order.
  std::shared_ptr<const Basis> basis;          // Set by translation.

  Boxed<Dependencies> dependencies;

  const char* Uncacheable() const { return dependencies ? dependencies->uncacheable : nullptr; }

  const Stage* OwnStage() const { return dependencies ? dependencies->stage.get() : nullptr; }
  const Stage* NextStage() const { return dependencies ? dependencies->next.get() : nullptr; }
  bool IsStaged() const { return OwnStage() != nullptr || NextStage() != nullptr; }
  uint16_t Longest() const { return dependencies ? dependencies->longest : kAnyLength; }
  bool IsFlattened() const { return dependencies && dependencies->flattened; }

  // Whether its packets would teach the switch something, were that not known already.
  bool Learns() const {
    return dependencies && (!dependencies->learned.empty() ||
                            std::ranges::count(dependencies->state, Dependency::Kind::kSourceMac,
                                               &Dependency::kind) > 0);
  }

  // The wish of the first rule that has one.
  std::optional<TierKind> Pin() const {
    for (const RulePtr& rule : rules) {
      if (rule->spec.pin) return rule->spec.pin;
    }
    return std::nullopt;
  }
};

struct Flow {
  FlowKey key;  // Of the packet that caused it, as its stage has it; not masked.
  std::shared_ptr<const FlowKey> mask;  // From a MaskPool, so equal masks are the same object.
  Verdict verdict;
  bool ahead = false;              // It was made from a rule, not a packet.
  bool only_for_hardware = false;  // BPF runs its stages, so no packet would reach it in `tc`.

  PortId InPort() const { return PortId{ntohs(key.in_port)}; }

  std::optional<TierKind> Pin() const { return verdict.Pin(); }

  // Visits the ports that its packets come from, cross or leave by, some of them more than once.
  void ForEachPort(auto visit) const {
    visit(InPort());
    for (const Step& step : verdict.steps) {
      if (step.port != PortId{}) visit(step.port);
      if (step.encap && step.encap->underlay != PortId{}) visit(step.encap->underlay);
    }
    for (const auto& [from, to] : verdict.dependencies.OrDefault().patches) {
      visit(from);
      visit(to);
    }
  }
};

using FlowPtr = std::shared_ptr<const Flow>;

// Gives a mask with the consulted bits and some more, for the sake of a tier that needs them.
using MaskRefiner = FlowKey (*)(const FlowKey& key, const Verdict& verdict);

inline int CountVlans(const FlowKey& key) {
  return (key.vlan_tci[0] != 0) + (key.vlan_tci[1] != 0);
}

// How much longer the frame is at each step than it arrived, not counting an outer tag, which MTUs
// allow for. A flow that changes tags matches on them, so its key says how many it starts with.
inline absl::InlinedVector<int, 8> GrowthByStep(const FlowKey& key, absl::Span<const Step> steps) {
  const auto inner_bytes = [](int tags) { return tags > 1 ? int{kVlanTagBytes} : 0; };
  int tags = CountVlans(key);
  absl::InlinedVector<int, 8> growth;
  for (const Step& step : steps) {
    if (step.edit) tags += step.edit->vlan_pushes.size() - step.edit->vlan_pops;
    growth.push_back(inner_bytes(tags) - inner_bytes(CountVlans(key)));
  }
  return growth;
}

// The longest frame that all the tunnels among these steps take, as it arrives and not counting an
// outer tag.
inline uint32_t LongestForTunnels(const FlowKey& key, absl::Span<const Step> steps,
                                  bool with_mirrors = true) {
  uint32_t longest = UINT16_MAX;
  const auto growth = GrowthByStep(key, steps);
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].encap && (with_mirrors || !steps[i].observes))
      longest = std::min(longest, steps[i].encap->max_frame - growth[i]);
  }
  return longest;
}

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_FLOW_H_
