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

constexpr size_t kMostInLeaf = 32;

}  // namespace

bool PrefixTrie::Prefix::Is(Bits other, int others_length) const {
  return length == others_length && CommonBits(Value(), other) >= length;
}

void PrefixTrie::Insert(Bits prefix, int length) {
  const Prefix added = {absl::Uint128High64(prefix), absl::Uint128Low64(prefix), 1, length};
  Cow<Node>* link = &root_;
  while (*link && !(*link)->IsLeaf()) {
    const Prefix& here = (*link)->prefix;
    const int common = std::min(CommonBits(here.Value(), prefix), length);
    if (common < here.length) {
      Cow<Node> below = std::exchange(*link, {});
      const int side = BitAt(below->prefix.Value(), common);
      link->Mutable() = {.prefix = {added.high, added.low, 0, common}};
      link->Mutable().children[side] = std::move(below);
    }
    Node& node = link->Mutable();
    if (node.prefix.length == length) {
      ++node.prefix.count;
      return;
    }
    link = &node.children[BitAt(prefix, node.prefix.length)];
  }
  Node& node = link->Mutable();
  for (Prefix& known : node.leaf) {
    if (!known.Is(prefix, length)) continue;
    ++known.count;
    return;
  }
  if (node.leaf.size() == node.leaf.capacity()) node.leaf.reserve(node.leaf.size() * 5 / 4 + 4);
  node.leaf.push_back(added);
  if (node.leaf.size() > kMostInLeaf) Split(node);
}

// At the first bit in which its prefixes differ, or where the shortest ends.
void PrefixTrie::Split(Node& node) {
  const std::vector<Prefix> all = std::exchange(node.leaf, {});
  Prefix& fork = node.prefix = {all[0].high, all[0].low, 0, all[0].length};
  for (const Prefix& each : all) {
    fork.length = std::min({fork.length, each.length, CommonBits(each.Value(), fork.Value())});
  }
  for (const Prefix& each : all) {
    if (each.length == fork.length) {
      fork.count = each.count;
    } else {
      node.children[BitAt(each.Value(), fork.length)].Mutable().leaf.push_back(each);
    }
  }
  for (Cow<Node>& child : node.children) {
    if (child) child.Mutable().leaf.shrink_to_fit();
  }
}

void PrefixTrie::Erase(Cow<Node>& link, Bits prefix, int length) {
  Node& node = link.Mutable();
  if (node.IsLeaf()) {
    const auto found =
        std::ranges::find_if(node.leaf, [&](const Prefix& it) { return it.Is(prefix, length); });
    if (--found->count == 0) node.leaf.erase(found);
    if (node.leaf.empty()) link = {};
    return;
  }
  if (node.prefix.length == length) {
    --node.prefix.count;
  } else {
    Erase(node.children[BitAt(prefix, node.prefix.length)], prefix, length);
  }
  if (node.prefix.count != 0 && !node.children[0] && !node.children[1]) {
    node.leaf = {node.prefix};
  } else if (node.prefix.count == 0 && !(node.children[0] && node.children[1])) {
    link = Cow<Node>(node.children[node.children[0] ? 0 : 1]);
  }
}

// The result is decided once each prefix has either ended or differed from the value.
PrefixTrie::Result PrefixTrie::Lookup(Bits value) const {
  Result result;
  // Returns whether it matches.
  const auto compare = [&](const Prefix& prefix) {
    const int common = CommonBits(prefix.Value(), value);
    result.decided_by = std::max(result.decided_by, std::min(common + 1, prefix.length));
    if (common >= prefix.length && prefix.count > 0) result.lengths[prefix.length] = true;
    return common >= prefix.length;
  };
  const Node* node = root_.Get();
  while (node != nullptr && !node->IsLeaf()) {
    if (!compare(node->prefix)) return result;
    result.decided_by = node->prefix.length + 1;
    node = node->children[BitAt(value, node->prefix.length)].Get();
  }
  if (node != nullptr) std::ranges::for_each(node->leaf, compare);
  return result;
}

}  // namespace flowtier
