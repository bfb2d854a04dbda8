// Classifier: one table of rules.
//
// Lookup finds the best rule for a key and reports the bits that decided it. Every key that agrees
// on those bits gets the same answer, so they can serve as a flow's mask. Fewer bits make wider
// flows, and most of the design serves that:
//
//  - Rules with the same mask share a hash table, a "subtable". Subtables are tried from the
//    highest priority down, and those that cannot beat the best rule so far are never looked at.
//  - A subtable is searched in stages: port and type, then Ethernet, IP and transport. A packet
//    that fails an early stage says nothing of its later fields.
//  - A failure in an address or port is put down to the few leading bits that set it apart from
//    all of the table's prefixes, which a trie finds.
//
// Between overlapping rules of equal priority the one with more mask bits wins, then a fixed order
// of masks. The winner thus never depends on when rules were written or what else is there, which
// flows that were cached at different times rely on.
//
// Registers and the like cost a flow no bits, so they are hashed in before the first stage.
// Neighbour discovery's fields cost it its place in every cache, and a connection's label and tuple
// cost it further lookups, so those come after the last.
//
// A Classifier is a copy-on-write value (cow.h): to change one that workers read, change a copy.

#ifndef FLOWTIER_DATAPATH_CLASSIFIER_CLASSIFIER_H_
#define FLOWTIER_DATAPATH_CLASSIFIER_CLASSIFIER_H_

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "datapath/classifier/cow.h"
#include "datapath/classifier/prefix_trie.h"
#include "datapath/model/rule.h"

namespace flowtier {

class Classifier {
 public:
  // What a lookup has read of the metadata that not every flow can match on.
  struct Reads {
    bool discovery = false;       // An nd_* field.
    MetadataKey* bits = nullptr;  // If set, it gets all the deciding bits.
  };

  // Null if no rule matches. Adds the deciding bits to `consulted`. It never returns a clause of a
  // conjunction.
  const RulePtr* Lookup(const FlowKey& key, const MetadataKey& metadata, FlowKey& consulted,
                        Reads& reads) const;
  const RulePtr* Lookup(const FlowKey& key, FlowKey& consulted) const {
    Reads reads;
    return Lookup(key, MetadataKey(), consulted, reads);
  }

  // Which of two overlapping rules wins.
  static bool Beats(const RuleSpec& a, const RuleSpec& b);

  // What WinsThroughout has worked out. Good for as long as the tables that it was used with.
  class Overlaps {
    friend class Classifier;
    // For a subtable and some bits of its mask: the highest priority with each value in those.
    absl::flat_hash_map<std::pair<const void*, FlowKey>, absl::flat_hash_map<uint64_t, uint16_t>>
        priorities_;
  };

  // Whether the rule that Lookup gave for `key` is sure to be the best for every key that agrees on
  // the bits of `region`. It may say no rather than search a large subtable.
  bool WinsThroughout(const Rule& rule, const FlowKey& key, const FlowKey& region,
                      Overlaps& overlaps) const;

  // The rule with exactly this key, or null.
  RulePtr Find(const Match& match, uint16_t priority) const;

  // There must be no rule with the same match and priority.
  void Insert(RulePtr rule);
  // The rule must be present.
  void Erase(const Rule& rule);

  // Whether any rule matches on any of these bits.
  bool MatchesOn(const MetadataKey& bits) const;

  size_t Size() const { return size_; }
  // Visits the rules that are as narrow as `match` or narrower.
  void ForEach(const Match& match, absl::FunctionRef<void(const RulePtr&)> visit) const;

  // Rules that differ only in their values.
  struct Shape {
    FlowKey mask;
    uint16_t priority;
    bool only_headers;  // They match on no metadata, and are no clauses.
  };
  // With how many rules have each.
  void ForEachShape(absl::FunctionRef<void(const Shape&, size_t)> visit) const;

 private:
  static constexpr size_t kTries = 6;

  struct Stage {
    FlowKey mask;                // This stage's bits and all earlier ones.
    CowHashMap<uint32_t> rules;  // How many have each value.
  };

  struct MetadataMasks {
    MetadataKey all;
    MetadataKey early;  // Without what comes after the last stage.
  };

  struct Subtable {
    bool Holds(const Match& match) const;  // Whether it has this mask.

    // The seeds for hashing its stages, and its rules.
    uint64_t StageSeed(const MetadataKey& key) const {
      return metadata ? key.Hash(metadata->early, 1) : 1;
    }
    uint64_t RuleSeed(const MetadataKey& key) const {
      return metadata ? key.Hash(metadata->all, 1) : 1;
    }
    uint64_t RuleHash(const Match& match) const {
      return match.value.Hash(mask, metadata ? RuleSeed(match.metadata->value) : 1);
    }

    FlowKey mask;
    Boxed<MetadataMasks> metadata;
    bool late = false;  // Some of its metadata comes after the last stage.
    bool discovery = false;
    bool clauses = false;  // They are kept apart from other rules.
    int mask_bits = 0;
    uint16_t max_priority = 0;
    std::array<uint8_t, kTries> prefix_lengths{};       // Zero where the mask is no prefix.
    std::vector<Stage> stages;                          // All but the last, which is `rules`.
    CowHashMap<absl::InlinedVector<RulePtr, 1>> rules;  // Highest priority first.
    Cow<absl::btree_map<uint16_t, uint32_t, std::greater<>>> priorities;
  };

  // With the hash at hand, finding a mask among a thousand follows only one pointer.
  struct HashedSubtable : Cow<Subtable> {
    size_t mask_hash;
  };

  class Search;

  // Whether a rule of this priority in `a` wins over one of that priority in `b`.
  static bool Beats(uint16_t a_priority, const Subtable& a, uint16_t b_priority, const Subtable& b);
  static Subtable NewSubtable(const Match& match, bool clauses);

  // The index of the subtable with this mask, or the number of subtables.
  size_t IndexOf(const Match& match, bool clauses) const;
  void Reposition(size_t index);

  std::vector<HashedSubtable> subtables_;  // By the best rule that each could hold.
  std::array<PrefixTrie, kTries> tries_;
  size_t size_ = 0;
  size_t clauses_ = 0;
  size_t with_metadata_ = 0;  // Rules.
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CLASSIFIER_CLASSIFIER_H_
