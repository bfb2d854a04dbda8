// PrefixTrie: the prefixes that a table's rules use for one field. It lets a lookup show, from a
// value's first few bits, that no prefix of some length can match. A copy-on-write value.

#ifndef FLOWTIER_DATAPATH_CLASSIFIER_PREFIX_TRIE_H_
#define FLOWTIER_DATAPATH_CLASSIFIER_PREFIX_TRIE_H_

#include <array>
#include <bitset>
#include <cstdint>
#include <vector>

#include "absl/numeric/int128.h"
#include "datapath/classifier/cow.h"

namespace flowtier {

class PrefixTrie {
 public:
  // Values are aligned to the top of their 128 bits.
  using Bits = absl::uint128;

  struct Result {
    std::bitset<129> lengths;  // Of the prefixes that match.
    int decided_by = 0;        // Every value with this many of the same first bits has this result.
  };

  // A prefix may be inserted several times, and is gone once erased as often.
  void Insert(Bits prefix, int length);
  void Erase(Bits prefix, int length) { Erase(root_, prefix, length); }

  Result Lookup(Bits value) const;

 private:
  struct Prefix {
    // In halves, which need no padding. The bits after its length mean nothing.
    uint64_t high;
    uint64_t low;
    uint32_t count;
    int length;

    Bits Value() const { return absl::MakeUint128(high, low); }
    bool Is(Bits other, int others_length) const;
  };

  // A node for each prefix would take five times the memory, and most of the time to load a table.
  // So a leaf has several, in no order, and is split when they get too many. Paths are compressed:
  // any other node either is a prefix or has two children.
  struct Node {
    bool IsLeaf() const { return !leaf.empty(); }

    Prefix prefix = {};  // That all below it begin with. Not for a leaf.
    std::array<Cow<Node>, 2> children;
    std::vector<Prefix> leaf;
  };

  static void Split(Node& node);
  static void Erase(Cow<Node>& link, Bits prefix, int length);

  Cow<Node> root_;
};

}  // namespace flowtier

#endif  // FLOWTIER_DATAPATH_CLASSIFIER_PREFIX_TRIE_H_
