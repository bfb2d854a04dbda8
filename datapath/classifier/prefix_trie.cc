#include "datapath/classifier/prefix_trie.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace flowtier {
namespace {

int CommonBits(PrefixTrie::Bits a, PrefixTrie::Bits b) {
  const uint64_t high = absl::Uint128High64(a ^ b);
  return high != 0 ? std::countl_zero(high) : 64 + std::countl_zero(absl::Uint128Low64(a ^ b));
}

int BitAt(PrefixTrie::Bits value, int index) {
  return static_cast<int>(value >> (127 - index) & 1);
}

}  // namespace

void PrefixTrie::Insert(Bits prefix, int length) {
  Cow<Node>* link = &root_;
  while (*link) {
    const int common = std::min(CommonBits((*link)->prefix, prefix), length);
    if (common < (*link)->length) {
      Cow<Node> below = std::exchange(*link, {});
      Node& fork = link->Mutable() = {.prefix = prefix, .length = common};
      const int side = BitAt(below->prefix, common);
      fork.children[side] = std::move(below);
    }
    Node& node = link->Mutable();
    if (node.length == length) {
      ++node.count;
      return;
    }
    link = &node.children[BitAt(prefix, node.length)];
  }
  link->Mutable() = {.prefix = prefix, .length = length, .count = 1};
}

void PrefixTrie::Erase(Cow<Node>& link, Bits prefix, int length) {
  Node& node = link.Mutable();
  if (node.length == length) {
    --node.count;
  } else {
    Erase(node.children[BitAt(prefix, node.length)], prefix, length);
  }
  if (node.count == 0 && !(node.children[0] && node.children[1])) {
    link = Cow<Node>(node.children[node.children[0] ? 0 : 1]);
  }
}

PrefixTrie::Result PrefixTrie::Lookup(Bits value) const {
  Result result;
  for (const Node* node = root_.Get(); node != nullptr;) {
    if (const int common = CommonBits(node->prefix, value); common < node->length) {
      result.decided_by = common + 1;
      break;
    }
    result.lengths[node->length] = node->count > 0;
    if (!node->children[0] && !node->children[1]) {
      result.decided_by = node->length;
      break;
    }
    result.decided_by = node->length + 1;
    node = node->children[BitAt(value, node->length)].Get();
  }
  return result;
}

}  // namespace flowtier
