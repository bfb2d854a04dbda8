// Translation: runs a packet's key through a bridge's tables, and flattens the actions of the rules
// that match into a verdict. It changes nothing, and any thread may do it.

#ifndef FLOWTIER_DATAPATH_TRANSLATE_H_
#define FLOWTIER_DATAPATH_TRANSLATE_H_

#include "datapath/flow.h"
#include "datapath/pipeline.h"

namespace flowtier {

struct Translation {
  Verdict verdict;
  FlowKey mask;  // The least that the flow should match on.
};

struct TableVisit {
  uint8_t table;
  RulePtr rule;  // Null if none matched.
};

// The key's in_port is a PortId. Any `trace` gets the searches, in order.
Translation Translate(const Pipeline& pipeline, const FlowKey& key,
                      std::vector<TableVisit>* trace = nullptr);

// For all the packets that agree with `key` on the bits of `region`. Unset unless the tables are
// sure to treat them alike. The verdict consults no other bits, but those that its actions need.
std::optional<Verdict> TranslateRegion(const Pipeline& pipeline, const FlowKey& key,
                                       const FlowKey& region, Classifier::Overlaps& overlaps);

// For a packet-out, which starts with `actions` rather than with table 0.
Verdict TranslateActions(const Pipeline::Bridge& bridge, PortNumber in_port, const FlowKey& key,
                         const Actions& actions);

// The verdict's steps as rule actions, for people to read.
Actions FlatActions(const Pipeline& pipeline, const Flow& flow);

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_TRANSLATE_H_
