// Translation: runs a packet's key through a bridge's tables, and flattens the actions of the rules
// that match into a verdict. Any thread may do it. It changes the State only for a
// packet that has really arrived.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_TRANSLATE_H_
#define FLOWTIER_DATAPATH_TRANSLATE_TRANSLATE_H_

#include <linux/if_ether.h>

#include "datapath/conntrack/fragments.h"
#include "datapath/state/sighting.h"
#include "datapath/translate/flow.h"
#include "datapath/translate/pipeline.h"

namespace flowtier {

class StageRunner;

// A packet to translate. Its key is enough for any verdict that is not uncacheable.
struct Upcall {
  FlowKey key;
  MetadataKey metadata;                 // As it starts.
  absl::Span<const uint8_t> transport;  // From that header on.
  std::optional<FirstFragment> first;   // For a later fragment, if that is known.
  std::optional<absl::Time> now;        // Unset for a dry run.
  uint32_t length = 0;                  // Of the frame.
  StageRunner* runner = nullptr;        // Started with this packet. Without one, no `ct` can run.
  bool in_one_stage = false;            // Every `ct` and group runs within the translation.
  Sighting sighting;
  absl::Span<const FieldValue> stack;  // Of a packet that was paused.

  uint32_t UntaggedLength() const {
    return length - (length != 0 && key.vlan_tci[0] != 0 ? kVlanTagBytes : 0);
  }

  // Gives `metadata` what the packet came with.
  void SetTunnel(const ft_tunnel& tunnel);

  static absl::Span<const uint8_t> TransportOf(const Packet& packet) {
    if (packet.ip_proto != IPPROTO_IGMP || packet.eth_type != ETH_P_IP || packet.l3 == 0)
      return {packet.data + packet.l4, packet.l4_length};
    const uint8_t* ip = packet.data + packet.l3;
    return absl::Span(ip, ntohs(Load<uint16_t>(ip + 2))).subspan(size_t{4} * (ip[0] & 0xf));
  }
};

struct Translation {
  Verdict verdict;
  FlowKey mask;                    // The least that the flow should match on.
  bool met_ct = false;             // A later fragment without its first then has no verdict yet.
  FirstFragment::Tracked tracked;  // Only for a fragment.
};

struct TableVisit {
  std::string bridge;
  uint8_t table;
  RulePtr rule;                    // Null if none matched.
  std::vector<std::string> notes;  // What actions have decided between this search and the next.
};

// The key's in_port is a PortId. Any `trace` gets the searches, in order.
Translation Translate(const Pipeline& pipeline, const Upcall& packet,
                      std::vector<TableVisit>* trace = nullptr);

inline Translation Translate(const Pipeline& pipeline, const FlowKey& key) {
  return Translate(pipeline, Upcall{key});
}

// Goes on from a stage, for a packet that has `key` there. The trace goes on too.
Translation Resume(const Pipeline& pipeline, const StagePtr& stage, const Upcall& packet,
                   const FlowKey& key, std::vector<TableVisit>* trace = nullptr);

// All the stages of the packet's connections as they are now, in one verdict with NAT as plain
// edits. It is uncacheable unless they are all established.
Translation Flatten(const Pipeline& pipeline, const FlowKey& key);

// A flow's verdict under another pipeline. Unset if its packets no longer fare alike.
std::optional<Verdict> Retranslate(const Pipeline& pipeline, const Flow& flow);

// Learns from the last packet that has followed a flow. `order` is as in a Sighting.
void Relearn(const Pipeline& pipeline, const Flow& flow, uint64_t order, absl::Time now);

// For all the packets that agree with `key` on the bits of `region`. Unset unless the tables are
// sure to treat them alike. The verdict consults no other bits, but those that its actions need.
std::optional<Verdict> TranslateRegion(const Pipeline& pipeline, const FlowKey& key,
                                       const FlowKey& region, Classifier::Overlaps& overlaps);

// Stands for all the rules of a table that have the same actions.
struct Pivot {
  uint8_t table = 0;
  RulePtr rule;              // Null stands for a miss.
  FlowKey matched;           // The bits that any rule of the table matches on.
  bool ttl_expires = false;  // Whether the packets' TTL is under 2.

  // What came of it.
  bool reached = false;
  bool met_dec_ttl = false;
  const char* failure = nullptr;  // Why the verdict cannot be used.
};

// For the packets that agree with `key` on the bits of `region` and on those that the verdict
// consults, and that would match such a rule as they arrive. The verdict does not list the rule.
Verdict TranslateAround(const Pipeline& pipeline, const FlowKey& key, const FlowKey& region,
                        Pivot& pivot);

// For a packet-out, which starts with `actions` and `continuation` rather than with table 0.
Translation TranslateActions(const Pipeline& pipeline, const Pipeline::Bridge& bridge,
                             PortNumber in_port, Upcall packet, const Actions& actions,
                             absl::Span<const PausedActions> continuation = {});

// The verdict's steps as rule actions, for people to read. A port has the number that it has in
// its own bridge. With the `runner` of one packet, they include that packet's NAT.
Actions FlatActions(const Pipeline& pipeline, const Flow& flow,
                    const StageRunner* runner = nullptr);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_TRANSLATE_H_
